package wire

import "strings"

// TaskOf returns the ID of the host's own task that a request or notification belongs to.
func TaskOf(m *Message) string {
	if m.Method == "notifications/tasks/status" || m.Method == "notifications/tasks" {
		return m.Body.Get("taskId").Text()
	}
	if strings.HasPrefix(m.Method, "tasks/") { // about a task that the agent runs
		return ""
	}
	return m.Meta.Get(MetaTask, "taskId").Text()
}

// CreatedTask returns the ID of the task that a result announces, in either revision.
func CreatedTask(result *Message) string {
	if result.Body.Get("resultType").Text() == "task" {
		return result.Body.Get("taskId").Text()
	}
	return result.Body.Get("task", "taskId").Text()
}
