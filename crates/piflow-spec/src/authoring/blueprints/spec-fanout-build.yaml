description: Settle the interfaces first, build the parts side by side, then join and try them.

plan:
  task: "{{arg.task}}"
  # One builder for each.
  lanes:
    - { id: code, task: "The implementation." }
    - { id: tests, task: "Tests of the specified behaviour, edge cases included." }
    - { id: docs, task: "A short guide for users, with examples." }

nodes:
  - id: spec
    phase: spec
    deps: []
    tools: { allow: [read, grep, find, ls, write] }
    contract:
      artifacts: [spec/spec.md]
      owns: ["spec/**"]
      readScope: ["{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: spec/spec.md }]
    prose: |
      Write `spec/spec.md` for this task, after reading what bears on it in {{WORKSPACE}}:

      {{plan.task}}

      These parts will be built at the same time, by agents who cannot talk to each other:

      - {{lane.id}}: {{lane.task}}

      Fix all that two parts share: file names, signatures, data formats and behaviour on errors.
      Say which part makes which file, and how to try the whole.

  - id: "build-{{lane.id}}"
    phase: build
    deps: [spec]
    inject: ["{{RUN}}/spec/spec.md"]
    contract:
      artifacts: ["parts/{{lane.id}}/NOTES.md"]
      owns: ["parts/{{lane.id}}/**"]
      readScope: ["{{RUN}}/spec", "{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: "parts/{{lane.id}}/NOTES.md" }]
    prose: |
      Build the part "{{lane.id}}" of `spec/spec.md`: {{lane.task}}

      Others are building the other parts now, so follow the specification to the letter. Put your
      files under `parts/{{lane.id}}/`, at the paths that they will have in the whole. List them in
      `parts/{{lane.id}}/NOTES.md`, with anything that the specification left you to guess.

  - id: assemble
    phase: assemble
    deps: ["build-{{lane.id}}"]
    inject: ["{{RUN}}/spec/spec.md", "{{RUN}}/parts/{{lane.id}}/NOTES.md"]
    contract:
      artifacts: [out/result.md]
      owns: ["out/**"]
      readScope: ["{{RUN}}/spec", "{{RUN}}/parts", "{{WORKSPACE}}"]
      returnMode: required
    checks:
      post: [{ kind: non-empty, path: out/result.md }]
    prose: |
      Join the parts under `parts/` into one whole under `out/`, and try it as `spec/spec.md` says.
      Where two parts do not fit, the specification decides which one to mend.

      Say in `out/result.md` what is there, what you ran and what you saw. If the whole does not
      work, report that you are blocked.
