import { keepToken } from "../api/client.ts";

export function SignIn({ wasRefused }: { wasRefused: boolean }) {
  return (
    <main class="page">
      <form
        class="column sign-in"
        onSubmit={(event) => {
          event.preventDefault();
          keepToken(String(new FormData(event.currentTarget).get("token")).trim());
          location.reload();
        }}
      >
        <h1>Sign in</h1>
        <p>
          Open the link that <code>piflowctl gui</code> printed. For <code>piflowctl serve</code>,
          paste its token: <code>~/.piflow/server/token</code> or <code>PIFLOW_TOKEN</code>.
        </p>
        <label>
          Token
          <input name="token" type="password" pattern="[ -~]+" required />
        </label>
        {wasRefused && (
          <p class="problem" role="alert">
            The server refused the last token.
          </p>
        )}
        <button class="primary">Sign in</button>
      </form>
    </main>
  );
}
