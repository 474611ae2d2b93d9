import { useApi } from "../api/poll.ts";
import type { Content, FileEntry } from "../api/types.ts";
import { count, size, visible } from "../format.ts";
import { Block, Fold, Note, Patch, Pending } from "./text.tsx";

const OPEN_AT_FIRST = 2;

/** `owner` is the address of the run or attempt whose versions are meant. */
export function Files(props: { owner: string; files: FileEntry[]; total: number }) {
  const more = props.total - props.files.length;
  return (
    <div class="files">
      {props.files.map((file, at) => {
        const isThere = (file.state ?? "written") === "written";
        const title = (
          <>
            <code>{visible(file.path)}</code>
            {file.isArtifact && <span class="tag">artifact</span>}
            <span class={`aside ${file.state === "missing" ? "problem" : ""}`}>
              {isThere ? file.bytes !== undefined && size(file.bytes) : file.state}
            </span>
          </>
        );
        return (
          <Fold
            key={file.path}
            class="boxed"
            title={title}
            startsOpen={isThere && at < OPEN_AT_FIRST}
          >
            {isThere ? (
              <File owner={props.owner} path={file.path} />
            ) : (
              <Note>There is no file.</Note>
            )}
          </Fold>
        );
      })}
      {more > 0 && <Note>And {count(more, "more file")}.</Note>}
    </div>
  );
}

function File({ owner, path }: { owner: string; path: string }) {
  const loaded = useApi<Content>(`${owner}/file?${new URLSearchParams({ file: path })}`);
  const content = loaded.data;
  switch (content?.type) {
    case undefined:
      return <Pending of={loaded} />;
    case "note":
      return <Note>Nothing to show: {visible(content.text)}.</Note>;
    case "image":
      return <img src={content.url} alt={path} />;
    case "text":
      return <Start {...content} as={/\.(patch|diff)$/i.test(path) ? Patch : Block} />;
  }
}

/** A text that may have been cut short. */
export function Start({
  text,
  isCut,
  as: Shown = Block,
}: {
  text: string;
  isCut: boolean;
  as?: typeof Block;
}) {
  return (
    <>
      {isCut && <p class="note problem">This is only the start; the rest is too long to show.</p>}
      {text ? <Shown text={text} /> : <Note>It is empty.</Note>}
    </>
  );
}
