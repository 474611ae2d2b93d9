description: Research several questions side by side, weigh the answers, then write for a reader.

plan:
  task: "{{arg.task}}"
  reader: a colleague who is new to the subject
  # To search the web, add the tools of an MCP server, such as mcp.search:query.
  tools: [read, grep, find, ls, write]
  # One researcher for each.
  lanes:
    - { id: facts, task: "How do things stand today?" }
    - { id: options, task: "What could be done, and what would each choice cost?" }
    - { id: risks, task: "What could go wrong, and what speaks against the obvious answer?" }

nodes:
  - id: "research-{{lane.id}}"
    phase: research
    deps: []
    tools: { allow: "{{plan.tools}}" }
    contract:
      artifacts: ["research/{{lane.id}}/notes.md"]
      owns: ["research/{{lane.id}}/**"]
      readScope: ["{{WORKSPACE}}"]
    checks:
      post: [{ kind: regex-present, path: "research/{{lane.id}}/notes.md", param: "## Sources" }]
    prose: |
      The subject: {{plan.task}}

      Your question: {{lane.task}}

      Answer it in `research/{{lane.id}}/notes.md`, from {{WORKSPACE}} and whatever else your tools
      reach. Keep what you read apart from what you infer, and say what you could not find. End
      with a section `## Sources` that lists only what you opened.

  - id: synthesize
    phase: synthesize
    deps: ["research-{{lane.id}}"]
    tools: { allow: [read, write] }
    inject: ["{{RUN}}/research/{{lane.id}}/notes.md"]
    contract:
      artifacts: [synthesis/outline.md]
      owns: ["synthesis/**"]
      readScope: ["{{RUN}}/research"]
    checks:
      post: [{ kind: non-empty, path: synthesis/outline.md }]
    prose: |
      The subject: {{plan.task}}

      Weigh the notes under `research/` against each other, and write `synthesis/outline.md`: the
      conclusion, the claims that carry it with the source of each, where the notes disagree, and
      what is still unknown. Add no fact of your own.

  - id: author
    phase: author
    deps: [synthesize]
    tools: { allow: [read, write, edit] }
    inject: ["{{RUN}}/synthesis/outline.md"]
    contract:
      artifacts: [out/result.md]
      owns: ["out/**"]
      readScope: ["{{RUN}}/synthesis", "{{RUN}}/research"]
    checks:
      post: [{ kind: non-empty, path: out/result.md }]
    prose: |
      The subject: {{plan.task}}

      Turn `synthesis/outline.md` into `out/result.md`, written for {{plan.reader}}. Open with the
      conclusion. Keep each claim's source, and be no more certain than the outline is.
