# Google's Agent Development Kit. In JavaScript it sets no status, and what throws
# leaves a span with only its name.
name: adk
spans:
  - {kind: group, attributes: {gen_ai.tool.name: "(merged tools)"}}
  - {kind: group, scope: gcp.vertex.agent, name: "execute_tool {(merged),transfer_to_agent,exit_loop,adk_request_confirmation}"}
  - {kind: tool, scope: gcp.vertex.agent, name: "execute_tool *"}
  - {kind: model, scope: gcp.vertex.agent, name: call_llm}
  - {kind: task, attributes: {gen_ai.operation.name: execute_node}}
endings:
  - {attributes: {"gcp.vertex.agent.tool_response -> error": "This tool call requires confirmation*"}, outcome: waiting, reason: approval}
  - {attributes: {"gcp.vertex.agent.tool_response -> error": "This tool call is rejected*"}, outcome: denied}
  - {attributes: {"gcp.vertex.agent.tool_response -> error": "?*"}, outcome: failed}
  # The first is left when content is off, and the second by a tool that answers later.
  - {attributes: {gcp.vertex.agent.tool_response: '\{\}'}, status: ok, outcome: returned}
  - {attributes: {"gcp.vertex.agent.tool_response -> result": "<not specified>"}, status: ok, outcome: returned}
  # The model is told of a tool that threw. So a run that ends on one was ended by something else, such as an abort.
  - {scope: gcp.vertex.agent, without: [gen_ai.tool.name], status: ok, outcome: failed, reason: unknown_ending}
  - {scope: gcp.vertex.agent, without: [gen_ai.tool.name], outcome: failed}
  - {attributes: {"gcp.vertex.agent.llm_response -> errorCode": "*"}, without: [gen_ai.response.finish_reasons], state: failed}
  - {attributes: {"gcp.vertex.agent.llm_response -> error_code": "*"}, without: [gen_ai.response.finish_reasons], state: failed}
  - {attributes: {exception.type: "*LlmCallsLimitExceededError"}, state: budget_exhausted}
  # The model failed, or the run was at its limit of model calls.
  - {scope: gcp.vertex.agent, name: call_llm, without: [gen_ai.request.model], state: interrupted, reason: unknown_ending}
  - {attributes: {adk.node.status: completed}, state: completed}
  - {attributes: {adk.node.status: failed}, state: failed}
  - {attributes: {adk.node.status: waiting}, state: awaiting_input}
  - {attributes: {adk.node.status: "*"}, state: interrupted, reason: unknown_ending, word: adk.node.status}
fields:
  agent: [adk.workflow.name]
  task_name: [adk.node.path]
  arguments: [gcp.vertex.agent.tool_call_args]
  result: [gcp.vertex.agent.tool_response]
  # Its output tokens leave out the model's thoughts, which the total has.
  cache_read_tokens:
    - "gcp.vertex.agent.llm_response -> usageMetadata.cachedContentTokenCount"
    - "gcp.vertex.agent.llm_response -> usage_metadata.cached_content_token_count"
  reasoning_tokens:
    - "gcp.vertex.agent.llm_response -> usageMetadata.thoughtsTokenCount"
    - "gcp.vertex.agent.llm_response -> usage_metadata.thoughts_token_count"
  total_tokens:
    - "gcp.vertex.agent.llm_response -> usageMetadata.totalTokenCount"
    - "gcp.vertex.agent.llm_response -> usage_metadata.total_token_count"
