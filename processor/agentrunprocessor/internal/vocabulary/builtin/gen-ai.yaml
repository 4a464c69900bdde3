# The OpenTelemetry conventions, old and new, and what holds for every producer.
# Its rules are tried last, and its attributes first.
name: gen-ai
spans:
  - {kind: agent, attributes: {gen_ai.operation.name: "invoke_{agent,workflow,runner}"}}
  - {kind: task, attributes: {gen_ai.operation.name: "{invoke_node,execute_task}"}}
  - {kind: tool, attributes: {gen_ai.operation.name: execute_tool}}
  - {kind: model, attributes: {gen_ai.operation.name: "{chat,generate_content,text_completion,call_llm}"}}
  - {kind: group, attributes: {gen_ai.operation.name: plan}}
  - {kind: tool, attributes: {gen_ai.tool.name: "*"}, without: [gen_ai.operation.name]}
  - {kind: task, attributes: {gen_ai.task.id: "*"}, without: [gen_ai.operation.name, gen_ai.request.model]}
  - {kind: model, attributes: {gen_ai.request.model: "*"}, without: [gen_ai.operation.name, llm.request.type, ai.operationId]}
  # Whatever its operation is called, a span with a model and output tokens spent them.
  - {kind: model, attributes: {gen_ai.usage.output_tokens: "*", gen_ai.request.model: "*"}}
  - {kind: model, attributes: {gen_ai.usage.output_tokens: "*", gen_ai.response.model: "*"}}
  - {kind: model, attributes: {gen_ai.usage.completion_tokens: "*", gen_ai.request.model: "*"}}
endings:
  - {attributes: {exception.type: "*{AbortError,CancelledError}"}, state: cancelled, outcome: unknown}
  - {fields: {"result -> isError": "true"}, outcome: failed}
  # An exception on a span that is OK may or may not have been handled.
  - {event: {name: exception, attributes: {exception.escaped: "[tT]rue"}}, status: ok, outcome: failed, state: failed}
  - {event: {name: exception}, status: ok, outcome: returned}
fields:
  agent: [gen_ai.agent.name, gen_ai.workflow.name]
  conversation: [gen_ai.conversation.id]
  user: [user.id, enduser.id, gen_ai.user.id, langfuse.user.id]
  trigger: [runstitch.run.trigger]
  task_id: [runstitch.task.id, gen_ai.task.id]
  task_name: [gen_ai.task.name]
  tool: [gen_ai.tool.name]
  call_id: [gen_ai.tool.call.id]
  arguments: [gen_ai.tool.call.arguments]
  result: [gen_ai.tool.call.result]
  provider: [gen_ai.provider.name, gen_ai.system]
  model: [gen_ai.request.model]
  response_model: [gen_ai.response.model]
  response_id: [gen_ai.response.id]
  finish_reason: [gen_ai.response.finish_reasons]
  first_token_seconds: [gen_ai.response.time_to_first_chunk]
  requested_calls: ["gen_ai.output.messages -> #.parts.#.id"]
  history_calls: ["gen_ai.input.messages -> #.parts.#.id"]
  max_tokens: [gen_ai.request.max_tokens]
  input_tokens: [gen_ai.usage.input_tokens, gen_ai.usage.prompt_tokens]
  cache_read_tokens: [gen_ai.usage.cache_read.input_tokens]
  cache_write_tokens: [gen_ai.usage.cache_write.input_tokens, gen_ai.usage.cache_creation.input_tokens]
  output_tokens: [gen_ai.usage.output_tokens, gen_ai.usage.completion_tokens]
  reasoning_tokens: [gen_ai.usage.reasoning.output_tokens]
  total_tokens: [gen_ai.usage.total_tokens]
  cost_usd: [gen_ai.usage.cost]
