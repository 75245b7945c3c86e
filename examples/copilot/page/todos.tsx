import { usePageState, useTool } from "mcpbridge/react";
import { useRef, useState } from "react";

type Todo = { id: number; text: string; done: boolean };

/** The app itself. Its to-dos live in this tab alone, so only an agent that reaches the tab can see them. */
export function Todos() {
  const [todos, setTodos] = useState<Todo[]>([]);
  const lastId = useRef(0);

  function add(text: string): string {
    const id = ++lastId.current;
    setTodos((todos) => [...todos, { id, text: text.trim(), done: false }]);
    return `Added number ${id}.`;
  }
  const setDone = (id: number, done: boolean) =>
    setTodos((todos) => todos.map((todo) => (todo.id === id ? { ...todo, done } : todo)));

  usePageState({ name: "todos", description: "The user's to-dos, each with its id." }, todos);
  useTool(
    {
      name: "add_todo",
      description: "Add a to-do.",
      inputSchema: { properties: { text: { type: "string", pattern: "\\S", maxLength: 200 } }, required: ["text"] },
    },
    ({ text }) => add(text),
  );
  useTool(
    {
      name: "finish_todo",
      description: "Mark a to-do as done.",
      inputSchema: { properties: { id: { type: "integer" } }, required: ["id"] },
    },
    ({ id }) => {
      if (!todos.some((todo) => todo.id === id)) throw new Error(`There is no to-do number ${id}.`);
      setDone(id, true);
      return `Finished number ${id}.`;
    },
  );
  useTool({ name: "clear_todos", title: "Remove all to-dos", description: "Remove all to-dos.", confirm: true }, () => {
    setTodos([]);
    return "Removed all to-dos.";
  });

  return (
    <section aria-label="To-dos">
      <h2>In this tab</h2>
      <ul>
        {todos.map(({ id, text, done }) => (
          <li key={id}>
            <label>
              <input type="checkbox" checked={done} onChange={() => setDone(id, !done)} />
              {id}. {text}
            </label>
          </li>
        ))}
      </ul>
      <form action={(form) => void add(String(form.get("text")))}>
        <input name="text" aria-label="New to-do" placeholder="Add a to-do" pattern=".*\S.*" maxLength={200} required />
      </form>
    </section>
  );
}
