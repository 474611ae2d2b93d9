description: Several agents attempt the same task, the best attempt is chosen, and an editor finishes it.

plan:
  task: "{{arg.task}}"
  candidates: 3

nodes:
  - id: brief
    phase: brief
    deps: []
    tools: { allow: [read, grep, find, ls, write] }
    contract:
      artifacts: [brief/brief.md]
      owns: ["brief/**"]
      readScope: ["{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: brief/brief.md }]
    prose: |
      Several agents will each attempt this task, and the best attempt will be kept:

      {{plan.task}}

      Read what bears on it in {{WORKSPACE}}, and write `brief/brief.md`: the facts that they need,
      the constraints, and what would make one attempt better than another. Do not attempt it.

  - id: draft
    phase: draft
    deps: [brief]
    tools: { allow: [read, grep, find, ls, write] }
    inject: ["{{RUN}}/brief/brief.md"]
    fusion: { mode: best-of-n, n: "{{plan.candidates}}" }
    contract:
      artifacts: [draft/draft.md]
      owns: ["draft/**"]
      readScope: ["{{RUN}}/brief", "{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: draft/draft.md }]
    prose: |
      Do this task in full, within the constraints of `brief/brief.md`:

      {{plan.task}}

  - id: refine
    phase: refine
    deps: [draft]
    tools: { allow: [read, grep, find, ls, write, edit] }
    inject: ["{{RUN}}/brief/brief.md", "{{RUN}}/draft/draft.md"]
    contract:
      artifacts: [out/result.md]
      owns: ["out/**"]
      readScope: ["{{RUN}}/brief", "{{RUN}}/draft", "{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: out/result.md }]
    prose: |
      `draft/draft.md` is the best of several attempts at this task:

      {{plan.task}}

      Hold it against `brief/brief.md`, and write the finished version as `out/result.md`. Mend what
      is wrong, add what is missing and cut what does not help. Keep what is already good.
