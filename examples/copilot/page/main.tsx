import { BridgeProvider } from "mcpbridge/react";
import { StrictMode, type SubmitEvent, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import { api } from "./api.ts";
import { Chat } from "./chat.tsx";
import { Todos } from "./todos.tsx";

type Account = { user: string; model: string };

function App() {
  // It is undefined until the backend has answered, and null if nobody is logged in.
  const [account, setAccount] = useState<Account | null>();
  useEffect(() => {
    api<Account>("me").then(setAccount, () => setAccount(null));
  }, []);
  if (account === undefined) return null;
  if (account === null) return <Login onLogin={setAccount} />;

  // The bridge is part of this app's backend, and knows the user by the app's cookie. So the page does not pair.
  return (
    <BridgeProvider name="app" bridge="/bridge" pair={false}>
      <header>
        <h1>To-dos</h1>
        <button type="button" onClick={() => api("logout", {}).finally(() => setAccount(null))}>
          Log out {account.user}
        </button>
      </header>
      <main>
        <Todos />
        <Chat model={account.model} />
      </main>
    </BridgeProvider>
  );
}

function Login({ onLogin }: { onLogin: (account: Account) => void }) {
  const [problem, setProblem] = useState("");
  async function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    try {
      await api("login", Object.fromEntries(new FormData(event.currentTarget)));
      onLogin(await api<Account>("me"));
    } catch (error) {
      setProblem((error as Error).message);
    }
  }
  return (
    <form className="login" onSubmit={submit}>
      <h1>Log in</h1>
      <label>
        User <input name="user" defaultValue="demo1" autoComplete="username" required />
      </label>
      <label>
        Password, from the terminal <input name="password" type="password" autoComplete="current-password" required />
      </label>
      <button type="submit">Log in</button>
      <p role="alert">{problem}</p>
    </form>
  );
}

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
