# The vocabularies that are always on, in the form of the `vocabularies` key.
# The first rule that matches a span decides, and of several attributes for one
# field the first listed wins, so the more particular vocabularies come first.

- name: aura
  # AURA labels its containers as LLM spans, so their names decide.
  spans:
    - {kind: agent, name: agent.stream, attributes: {openinference.span.kind: "*"}}
    - {kind: task, name: orchestration.worker}
    - {kind: group, name: "{orchestration,orchestration.planning,orchestration.iteration,orchestration.synthesis,orchestration.evaluation}", attributes: {openinference.span.kind: "*"}}
  endings:
    - {attributes: {stream.termination: disconnected}, state: cancelled, reason: client_disconnected}
    - {attributes: {stream.termination: shutdown}, state: interrupted, reason: stream_ended}
    - {attributes: {tool.cancelled: "true"}, outcome: unknown}
  fields:
    task_id: [orchestration.task_id]
    task_name: [orchestration.worker]
    worker: [orchestration.worker]

- name: ai-sdk
  spans:
    - {kind: agent, attributes: {ai.operationId: "ai.{generate,stream}{Text,Object}"}}
    - {kind: model, attributes: {ai.operationId: "ai.{generate,stream}{Text,Object}.do*"}}
    - {kind: tool, attributes: {ai.operationId: ai.toolCall}}
    - {kind: group, attributes: {gen_ai.operation.name: agent_step}}
  endings:
    - {attributes: {ai.response.finishReason: length}, state: budget_exhausted, reason: output_limit}
    - {attributes: {ai.response.finishReason: error}, state: failed}
    - {attributes: {ai.response.finishReason: tool-calls}, state: completed, reason: stopped_after_tools}
    # An abort ends every open span with no error. Only what is missing shows it.
    - scope: gen_ai
      attributes: {gen_ai.tool.type: function}
      without: [gen_ai.execute_tool.duration, gen_ai.tool.call.result, error.type, exception.type]
      outcome: unknown
    - scope: gen_ai
      attributes: {gen_ai.provider.name: "*", gen_ai.request.model: "*"}
      without: [gen_ai.response.finish_reasons, gen_ai.usage.input_tokens, error.type, exception.type]
      state: cancelled
    - scope: ai
      attributes: {ai.operationId: "ai.streamText*", ai.model.provider: "*", ai.settings.maxRetries: "*"}
      without: [ai.response.finishReason, ai.usage.inputTokens, ai.usage.promptTokens, error.type, exception.type]
      state: cancelled
  fields:
    agent: [ai.telemetry.functionId]
    model: [ai.model.id]
    tool: [ai.toolCall.name]
    call_id: [ai.toolCall.id]
    arguments: [ai.toolCall.args]
    result: [ai.toolCall.result]
    input_tokens: [ai.usage.inputTokens, ai.usage.promptTokens]
    output_tokens: [ai.usage.outputTokens, ai.usage.completionTokens]

- name: pydantic-ai
  spans:
    - {kind: agent, name: agent run}
  endings:
    - {attributes: {pydantic_ai.tool.deferral.name: "*Approval*"}, outcome: waiting, reason: approval}
    - {attributes: {pydantic_ai.tool.deferral.name: "*"}, outcome: waiting, reason: client_tool}
    - {attributes: {exception.type: "*ApprovalRequired"}, outcome: waiting, reason: approval}
    - {attributes: {exception.type: "*CallDeferred"}, outcome: waiting, reason: client_tool}
    - {attributes: {exception.type: "*UsageLimitExceeded"}, state: budget_exhausted}
  fields:
    agent: [agent_name]
    model: [model_name]
    arguments: [tool_arguments]
    result: [tool_response]
    input_tokens: [gen_ai.aggregated_usage.input_tokens]
    output_tokens: [gen_ai.aggregated_usage.output_tokens]

- name: openinference
  spans:
    - {kind: agent, attributes: {openinference.span.kind: AGENT}}
    - {kind: group, name: "handoff*", attributes: {openinference.span.kind: TOOL}}
    - {kind: tool, attributes: {openinference.span.kind: TOOL}}
    - {kind: model, attributes: {openinference.span.kind: LLM}}
    - {kind: task, attributes: {openinference.span.kind: CHAIN, graph.node.id: "*"}}
    - {kind: group, attributes: {openinference.span.kind: CHAIN}}
  endings:
    - {attributes: {exception.type: "*{GraphRecursionError,MaxTurnsExceeded}"}, state: budget_exhausted}
    - {attributes: {exception.type: "*GraphInterrupt"}, outcome: waiting, state: awaiting_input, reason: approval}
  fields:
    agent: [agent.name]
    task_id: [graph.node.id]
    parent_task_id: [graph.node.parent_id]
    task_name: [graph.node.name]
    conversation: [session.id]
    model: [llm.model_name]
    tool: [tool.name]
    call_id: [tool.id, tool_call.id]
    arguments: [input.value]
    result: [output.value]
    input_tokens: [llm.token_count.prompt]
    output_tokens: [llm.token_count.completion]

- name: openllmetry
  spans:
    - {kind: agent, attributes: {traceloop.span.kind: "{workflow,agent}"}}
    - {kind: task, attributes: {traceloop.span.kind: task}}
    - {kind: tool, attributes: {traceloop.span.kind: tool}}
    - {kind: model, attributes: {llm.request.type: "{chat,completion}"}}
  fields:
    name: [traceloop.entity.name]
    arguments: [traceloop.entity.input]
    result: [traceloop.entity.output]
    input_tokens: [llm.usage.prompt_tokens]
    output_tokens: [llm.usage.completion_tokens]

# Its fields come first whatever its place here, since they are the standard's.
- name: gen-ai
  spans:
    - {kind: agent, attributes: {gen_ai.operation.name: "invoke_{agent,workflow,runner}"}}
    - {kind: task, attributes: {gen_ai.operation.name: "{invoke_node,execute_task}"}}
    - {kind: tool, attributes: {gen_ai.operation.name: execute_tool}}
    - {kind: model, attributes: {gen_ai.operation.name: "{chat,generate_content,text_completion}"}}
    - {kind: group, attributes: {gen_ai.operation.name: plan}}
    - {kind: tool, attributes: {gen_ai.tool.name: "*"}, without: [gen_ai.operation.name]}
    - {kind: task, attributes: {gen_ai.task.id: "*"}, without: [gen_ai.operation.name, gen_ai.request.model]}
    - {kind: model, attributes: {gen_ai.request.model: "*"}, without: [gen_ai.operation.name, llm.request.type, ai.operationId]}
  endings:
    - {attributes: {gen_ai.response.finish_reasons: "{length,max_tokens}"}, state: budget_exhausted, reason: output_limit}
    - {attributes: {gen_ai.response.finish_reasons: error}, state: failed}
    - {attributes: {gen_ai.response.finish_reasons: "tool{-,_}call{,s}"}, state: completed, reason: stopped_after_tools}
    - {attributes: {exception.type: "*{AbortError,CancelledError}"}, state: cancelled, outcome: unknown}
  fields:
    agent: [gen_ai.agent.name, gen_ai.workflow.name]
    task_id: [runstitch.task.id, gen_ai.task.id]
    task_name: [gen_ai.task.name]
    conversation: [gen_ai.conversation.id]
    trigger: [runstitch.run.trigger]
    model: [gen_ai.request.model]
    response_id: [gen_ai.response.id]
    tool: [gen_ai.tool.name]
    call_id: [gen_ai.tool.call.id]
    arguments: [gen_ai.tool.call.arguments]
    result: [gen_ai.tool.call.result]
    input_tokens: [gen_ai.usage.input_tokens, gen_ai.usage.prompt_tokens]
    output_tokens: [gen_ai.usage.output_tokens, gen_ai.usage.completion_tokens]
