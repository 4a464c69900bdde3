package recordstore

import "github.com/runstitch/runstitch/internal/recordstore/wire"

// These give each field of a stored type its number. A new field takes the next one, and
// no number is ever used for anything else.

func (s *storedSpan) fields(c *wire.Coder) {
	wire.Int(c, 1, &s.Version)
	wire.Int(c, 2, &s.ID)
	wire.Array(c, 3, s.TraceID[:])
	wire.Struct(c, 4, &s.storedEvent, (*storedEvent).fields)
	wire.Bool(c, 5, &s.Foreign)
	wire.Optional(c, 6, &s.Totals, (*storedTotals).fields)
	wire.List(c, 7, &s.Notes, (*storedEvent).fields)
}

func (s *storedEvent) fields(c *wire.Coder) {
	wire.Text(c, 1, &s.Type)
	wire.Int(c, 2, &s.Seq)
	wire.Int(c, 3, &s.Turn)
	wire.Int(c, 4, &s.Time)
	wire.Text(c, 5, &s.Evidence)
	wire.Bool(c, 6, &s.CloseOut)
	wire.Bool(c, 7, &s.Untimed)
	wire.Struct(c, 8, &s.storedLabels, (*storedLabels).fields)
	wire.Text(c, 9, &s.TaskID)
	wire.Text(c, 10, &s.TaskName)
	wire.Text(c, 11, &s.ParentTaskID)
	wire.Text(c, 12, &s.WorkerID)
	wire.Text(c, 13, &s.CallID)
	wire.Text(c, 14, &s.ToolName)
	wire.Bool(c, 15, &s.Bookkeeping)
	wire.Text(c, 16, &s.Outcome)
	wire.Text(c, 17, &s.ApprovalID)
	wire.Text(c, 18, &s.Decision)
	wire.Int(c, 19, &s.ExpiresAt)
	wire.Text(c, 20, &s.CheckID)
	wire.Text(c, 21, &s.State)
	wire.Text(c, 22, &s.Reason)
	wire.Text(c, 23, &s.ProducerEnding)
	wire.Text(c, 24, &s.ErrorType)
	wire.Int(c, 25, &s.RequestedAt)
	wire.Int(c, 26, &s.StartedAt)
	wire.Bool(c, 27, &s.StartSeen)
	wire.Count(c, 28, &s.DurationMS)
	wire.Count(c, 29, &s.ArgumentsBytes)
	wire.Count(c, 30, &s.ResultBytes)
	wire.Count(c, 31, &s.StepCount)
	wire.Optional(c, 32, &s.ModelCall, (*storedModelCall).fields)
	wire.Optional(c, 33, &s.Budget, (*storedBudget).fields)
	wire.Texts(c, 34, &s.Gaps)
	wire.Text(c, 35, &s.Arguments)
	wire.Text(c, 36, &s.Result)
	wire.Text(c, 37, &s.Error)
	wire.Text(c, 38, &s.Text)
	wire.Texts(c, 39, &s.Steps)
}

func (s *storedTotals) fields(c *wire.Coder) {
	wire.Count(c, 1, &s.DurationMS)
	wire.Struct(c, 2, &s.Usage, (*storedUsage).fields)
	wire.Bool(c, 3, &s.TokensPartial)
	wire.Bool(c, 4, &s.CostPartial)
	wire.Count(c, 5, &s.ContextTokens)
	wire.Count(c, 6, &s.ToolCalls)
	wire.Count(c, 7, &s.Retries)
	wire.List(c, 8, &s.Budgets, (*storedBudget).fields)
	wire.Text(c, 9, &s.Summary)
	wire.Texts(c, 10, &s.Warnings)
	wire.Bool(c, 11, &s.Looped)
	wire.Bool(c, 12, &s.ClaimedAfterFailure)
	wire.Bool(c, 13, &s.Quiet)
	wire.Int(c, 14, &s.Spans)
	wire.Texts(c, 15, &s.Withdrawn)
	wire.Texts(c, 16, &s.Placed)
	wire.Text(c, 17, &s.MergedInto)
}

func (s *storedLabels) fields(c *wire.Coder) {
	wire.Text(c, 1, &s.Source)
	wire.Text(c, 2, &s.Route)
	wire.Text(c, 3, &s.Dialect)
	wire.Text(c, 4, &s.Agent)
	wire.Text(c, 5, &s.Model)
	wire.Text(c, 6, &s.ConversationID)
	wire.Text(c, 7, &s.MessageID)
	wire.Text(c, 8, &s.Trigger)
	wire.Text(c, 9, &s.User)
	wire.Text(c, 10, &s.Tags)
	wire.Bool(c, 11, &s.CallsHidden)
}

func (s *storedUsage) fields(c *wire.Coder) {
	wire.Count(c, 1, &s.InputTokens)
	wire.Count(c, 2, &s.CacheReadTokens)
	wire.Count(c, 3, &s.CacheWriteTokens)
	wire.Count(c, 4, &s.OutputTokens)
	wire.Count(c, 5, &s.ReasoningTokens)
	wire.Count(c, 6, &s.Nanodollars)
	wire.Text(c, 7, &s.CostSource)
}

func (s *storedModelCall) fields(c *wire.Coder) {
	wire.Int(c, 1, &s.Number)
	wire.Struct(c, 2, &s.storedUsage, (*storedUsage).fields)
	wire.Text(c, 3, &s.Provider)
	wire.Text(c, 4, &s.RequestModel)
	wire.Count(c, 5, &s.FirstTokenMS)
	wire.Text(c, 6, &s.Outcome)
	wire.Text(c, 7, &s.FinishReason)
	wire.Bool(c, 8, &s.Total)
}

func (s *storedBudget) fields(c *wire.Coder) {
	wire.Text(c, 1, &s.Name)
	wire.Int(c, 2, &s.Limit)
	wire.Count(c, 3, &s.Consumed)
	wire.Text(c, 4, &s.Status)
	wire.Text(c, 5, &s.Explanation)
	wire.Optional(c, 6, &s.Quota, (*storedQuota).fields)
}

func (s *storedQuota) fields(c *wire.Coder) {
	wire.Text(c, 1, &s.Per)
	wire.Text(c, 2, &s.Every)
	wire.Text(c, 3, &s.Label)
	wire.Text(c, 4, &s.Measure)
	wire.Int(c, 5, &s.RenewsAt)
	wire.Int(c, 6, &s.Refusals)
}

func (s *storedHead) fields(c *wire.Coder) {
	wire.Int(c, 1, &s.Version)
	wire.Text(c, 2, &s.TraceID)
	wire.Struct(c, 3, &s.storedLabels, (*storedLabels).fields)
	wire.Text(c, 4, &s.State)
	wire.Text(c, 5, &s.Reason)
	wire.Text(c, 6, &s.ProducerEnding)
	wire.Text(c, 7, &s.ErrorType)
	wire.Bool(c, 8, &s.Quiet)
	wire.Texts(c, 9, &s.Gaps)
	wire.Text(c, 10, &s.Summary)
	wire.Texts(c, 11, &s.Warnings)
	wire.Bool(c, 12, &s.Looped)
	wire.Bool(c, 13, &s.ClaimedAfterFailure)
	wire.Int(c, 14, &s.PendingApprovals)
	wire.Int(c, 15, &s.StartedAt)
	wire.Int(c, 16, &s.EndedAt)
	wire.Int(c, 17, &s.Turns)
	wire.Struct(c, 18, &s.Usage, (*storedRunUsage).fields)
	wire.List(c, 19, &s.Budgets, (*storedBudget).fields)
	wire.List(c, 20, &s.Tools, (*storedTool).fields)
	wire.List(c, 21, &s.Models, (*storedModel).fields)
}

func (s *storedRunUsage) fields(c *wire.Coder) {
	wire.Count(c, 1, &s.DurationMS)
	wire.Struct(c, 2, &s.storedUsage, (*storedUsage).fields)
	wire.Bool(c, 3, &s.TokensPartial)
	wire.Bool(c, 4, &s.CostPartial)
	wire.Count(c, 5, &s.ContextTokens)
	wire.Count(c, 6, &s.ToolCalls)
	wire.Count(c, 7, &s.Retries)
}

func (s *storedTool) fields(c *wire.Coder) {
	wire.Text(c, 1, &s.Name)
	wire.Int(c, 2, &s.Calls)
	wire.Int(c, 3, &s.Succeeded)
	wire.Int(c, 4, &s.Failed)
	wire.Int(c, 5, &s.Returned)
	wire.Int(c, 6, &s.Denied)
	wire.Int(c, 7, &s.NotRun)
	wire.Int(c, 8, &s.Unknown)
	wire.Int(c, 9, &s.Timed)
	wire.Int(c, 10, &s.DurationMS)
}

func (s *storedModel) fields(c *wire.Coder) {
	wire.Text(c, 1, &s.Name)
	wire.Struct(c, 2, &s.storedUsage, (*storedUsage).fields)
	wire.Int(c, 3, &s.UnpricedTokens)
}
