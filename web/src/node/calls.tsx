// What a flow's step sent, and what came back.

import type { Step } from "../api/types.ts";
import { count } from "../format.ts";
import { Icon, word } from "../parts/status.tsx";
import { Block, Fact, Fold, Note } from "../parts/text.tsx";
import { href } from "../route.ts";

export function Calls({ step, output }: { step: Step; output: string | null }) {
  const more = step.callCount - step.calls.length;
  return (
    <>
      <dl>
        <Fact name="Tool" value={step.tool} />
        <Fact name="When" value={step.when} />
      </dl>
      <div class="files">
        {step.calls.map(({ name, status, args, run }) => (
          <Fold
            key={name}
            class="boxed"
            startsOpen={step.callCount <= 3}
            title={
              <>
                <Icon status={status} />
                Call <code>{name}</code>
                <span class="aside">{word(status)}</span>
              </>
            }
          >
            {args === null ? <Note>Nothing has been sent.</Note> : <Block text={args} />}
            {run !== null && (
              <Note>
                <a class="link" href={href({ run })}>
                  Open the run of {name}
                </a>
              </Note>
            )}
          </Fold>
        ))}
        {more > 0 && <Note>And {count(more, "more call")}.</Note>}
        {output !== null && (
          <Fold class="boxed" title="Output" startsOpen>
            <Block text={output} />
          </Fold>
        )}
      </div>
    </>
  );
}
