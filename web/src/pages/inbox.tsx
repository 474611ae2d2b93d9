import type { Loaded } from "../api/poll.ts";
import type { Inbox } from "../api/types.ts";
import { count } from "../format.ts";
import { QuestionCard } from "../parts/question.tsx";
import { Note, Pending } from "../parts/text.tsx";

export function InboxPage({ inbox }: { inbox: Loaded<Inbox> }) {
  // Oldest first, so that a new question never moves another's buttons under the pointer.
  const questions = inbox.data?.questions.toSorted(
    (a, b) => Date.parse(a.askedAt) - Date.parse(b.askedAt),
  );
  return (
    <main class="page">
      <div class="column narrow">
        <h1>Inbox</h1>
        {questions === undefined && <Pending of={inbox} />}
        {questions?.length === 0 && <p class="empty">Nothing waits for an answer.</p>}
        {questions?.map((it) => (
          <QuestionCard key={it.run + it.hash} question={it} />
        ))}
        {!!inbox.data?.unreadRuns && (
          <Note>{count(inbox.data.unreadRuns, "older unfinished run")} may be asking too.</Note>
        )}
      </div>
    </main>
  );
}
