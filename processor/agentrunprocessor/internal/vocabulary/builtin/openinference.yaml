name: openinference
spans:
  - {kind: agent, attributes: {openinference.span.kind: AGENT}}
  - {kind: tool, attributes: {openinference.span.kind: TOOL}}
  - {kind: model, attributes: {openinference.span.kind: LLM}}
  - {kind: task, attributes: {openinference.span.kind: CHAIN, graph.node.id: "*"}}
  - {kind: group, attributes: {openinference.span.kind: CHAIN}}
fields:
  agent: [agent.name]
  conversation: [session.id]
  task_id: [graph.node.id]
  parent_task_id: [graph.node.parent_id]
  task_name: [graph.node.name]
  tool: [tool.name]
  call_id: [tool.id, tool_call.id]
  arguments: [input.value]
  result: [output.value]
  provider: [llm.provider, llm.system]
  model: [llm.model_name]
  finish_reason: [llm.finish_reason]
  max_tokens:
    - "llm.invocation_parameters -> max_tokens"
    - "llm.invocation_parameters -> max_completion_tokens"
    - "llm.invocation_parameters -> max_output_tokens"
  input_tokens: [llm.token_count.prompt]
  cache_read_tokens: [llm.token_count.prompt_details.cache_read]
  cache_write_tokens: [llm.token_count.prompt_details.cache_write]
  output_tokens: [llm.token_count.completion]
  reasoning_tokens: [llm.token_count.completion_details.reasoning]
  total_tokens: [llm.token_count.total]
  cost_usd: [llm.cost.total]
