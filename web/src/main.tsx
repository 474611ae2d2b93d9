import { render } from "preact";
import { useEffect } from "preact/hooks";
import { adoptToken, explain, Refusal, storedToken } from "./api/client.ts";
import { useApi, whileIdle } from "./api/poll.ts";
import type { Inbox } from "./api/types.ts";
import { runId } from "./format.ts";
import { InboxPage } from "./pages/inbox.tsx";
import { RunsPage } from "./pages/runs.tsx";
import { SignIn } from "./pages/sign-in.tsx";
import { href, useRoute } from "./route.ts";
import { RunPage } from "./run/page.tsx";

function App() {
  const route = useRoute();
  const inbox = useApi<Inbox>("inbox", whileIdle);
  const waiting = inbox.data?.questions.filter((it) => !it.reply).length ?? 0;
  const isInbox = route.page === "inbox";
  const title = isInbox ? "Inbox" : route.run ? runId(route.run) : "Runs";
  useEffect(() => {
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · Piflow`;
  }, [title, waiting]);

  if (inbox.error instanceof Refusal && inbox.error.status === 401) return <SignIn wasRefused />;
  return (
    <>
      <header class="bar">
        <img src="monitor/icon.svg" alt="" />
        <strong>Piflow</strong>
        <nav aria-label="Pages">
          <a href={href({})} aria-current={isInbox ? undefined : "page"}>
            Runs
          </a>
          <a href={href({ page: "inbox" })} aria-current={isInbox ? "page" : undefined}>
            Inbox {waiting > 0 && <span class="count">{waiting}</span>}
          </a>
        </nav>
        <output class="problem">
          {inbox.error !== undefined && `Not live: ${explain(inbox.error)}`}
        </output>
      </header>
      {isInbox ? (
        <InboxPage inbox={inbox} />
      ) : route.run ? (
        <RunPage key={route.run} address={route.run} route={route} />
      ) : (
        <RunsPage route={route} />
      )}
    </>
  );
}

function Stranger() {
  // Also takes up a link that is pasted into this tab.
  useRoute();
  return <SignIn wasRefused={false} />;
}

adoptToken();
render(storedToken() !== null ? <App /> : <Stranger />, document.body);
