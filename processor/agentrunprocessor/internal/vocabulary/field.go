package vocabulary

// field is something that we read from a span, whichever attribute holds it.
type field int

const (
	fieldName field = iota
	fieldAgent
	fieldConversation
	fieldUser
	fieldTrigger
	fieldResumed
	fieldTaskID
	fieldParentTaskID
	fieldTaskName
	fieldWorker
	fieldTool
	fieldCallID
	fieldArguments
	fieldResult
	fieldInAgent
	fieldProvider
	fieldModel
	fieldResponseModel
	fieldResponseID
	fieldFinishReason
	fieldMaxTokens
	fieldFirstTokenSeconds
	fieldFirstTokenMS
	fieldFirstTokenAt
	fieldRequestedCalls
	fieldHistoryCalls
	fieldRefusedCalls
	fieldInputTokens
	fieldCacheReadTokens
	fieldCacheWriteTokens
	fieldCacheWrite1hTokens
	fieldOutputTokens
	fieldReasoningTokens
	fieldTotalTokens
	fieldCost
	fieldCount
)

var fieldNames = map[string]field{
	"name":                  fieldName,
	"agent":                 fieldAgent,
	"conversation":          fieldConversation,
	"user":                  fieldUser,
	"trigger":               fieldTrigger,
	"resumed":               fieldResumed,
	"task_id":               fieldTaskID,
	"parent_task_id":        fieldParentTaskID,
	"task_name":             fieldTaskName,
	"worker":                fieldWorker,
	"tool":                  fieldTool,
	"call_id":               fieldCallID,
	"arguments":             fieldArguments,
	"result":                fieldResult,
	"in_agent":              fieldInAgent,
	"provider":              fieldProvider,
	"model":                 fieldModel,
	"response_model":        fieldResponseModel,
	"response_id":           fieldResponseID,
	"finish_reason":         fieldFinishReason,
	"max_tokens":            fieldMaxTokens,
	"first_token_seconds":   fieldFirstTokenSeconds,
	"first_token_ms":        fieldFirstTokenMS,
	"first_token_at":        fieldFirstTokenAt,
	"requested_calls":       fieldRequestedCalls,
	"history_calls":         fieldHistoryCalls,
	"refused_calls":         fieldRefusedCalls,
	"input_tokens":          fieldInputTokens,
	"cache_read_tokens":     fieldCacheReadTokens,
	"cache_write_tokens":    fieldCacheWriteTokens,
	"cache_write_1h_tokens": fieldCacheWrite1hTokens,
	"output_tokens":         fieldOutputTokens,
	"reasoning_tokens":      fieldReasoningTokens,
	"total_tokens":          fieldTotalTokens,
	"cost_usd":              fieldCost,
}

// isContent reports whether a field holds what a model or a tool wrote.
func (f field) isContent() bool { return f == fieldArguments || f == fieldResult }
