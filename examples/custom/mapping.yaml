# The stream of a deployment agent. Try it:
#   runstitch read --mapping examples/custom/mapping.yaml examples/custom/deploy.sse
request:
  path: /agent/run
  conversation: session
  continues: answer.ticket

events:
  - {match: begin, emit: run.started, conversation: session, model: model}
  - {match: token, emit: reply, text: t}
  - {match: phase, when: {edge: start}, emit: task.started, name: phase}
  - {match: phase, when: {edge: end}, emit: task.finished, name: phase}
  - {match: action, emit: tool.requested, id: action.n, name: action.tool, arguments: action.input}
  - {match: confirm, emit: approval.requested, id: ticket, call: n, text: question}
  - {match: paused, emit: run.waiting}
  - match: confirmed
    emit: approval.decided
    id: ticket
    status: granted
    values: {"true": approved, "false": denied}
  - match: observation
    emit: tool.finished
    id: n
    result: output
    error: problem
    duration_ms: took
    status: code
    values: {OK: succeeded, ERR: failed}
  - {match: end, emit: usage, input_tokens: cost.prompt, output_tokens: cost.completion}
  - match: end
    emit: run.finished
    status: why
    values: {done: completed, crash: failed, max_steps: budget_exhausted}
  - {match: heartbeat, emit: ignore}

budget_ending: |
  event: end
  data: {"why": "stopped", "note": "{message}"}
