description: Plan the work, do it, and have a second agent send it back until it is right.

plan:
  task: "{{arg.task}}"
  # Attempts in all, the first included.
  rounds: 3

nodes:
  - id: plan
    phase: plan
    deps: []
    tools: { allow: [read, grep, find, ls, write] }
    contract:
      artifacts: [plan/plan.md]
      owns: ["plan/**"]
      readScope: ["{{WORKSPACE}}"]
    checks:
      post: [{ kind: regex-present, path: plan/plan.md, param: "## Done when" }]
    prose: |
      Plan this task. Another agent will do it, and a third will verify the result.

      {{plan.task}}

      Read what bears on it in {{WORKSPACE}}. Write the steps in `plan/plan.md`, and end with a
      section `## Done when`: a list of statements that anyone could test against the result.

  - id: produce
    phase: produce
    deps: [plan]
    inject: ["{{RUN}}/plan/plan.md"]
    contract:
      artifacts: [out/result.md]
      owns: ["out/**"]
      readScope: ["{{RUN}}/plan", "{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: out/result.md }]
    prose: |
      Do this task by following `plan/plan.md`:

      {{plan.task}}

      Put all that you make under `out/`; {{WORKSPACE}} is there to be read. `out/result.md` holds
      the result, or says which files hold it and how to try them.

  - id: verify
    phase: verify
    deps: [produce]
    tools: { allow: [read, grep, find, ls, bash, write] }
    contract:
      artifacts: [verify/verdict.json]
      owns: ["verify/**"]
      readScope: ["{{RUN}}/plan", "{{RUN}}/out", "{{WORKSPACE}}"]
    op:
      - when: pre
        reads: ["{{RUN}}/plan/plan.md", "{{RUN}}/out/result.md"]
      - when: on-failure
        action: { kind: rerouteTo, node: produce, max: "{{plan.rounds}}", evidence: [verify/verdict.json] }
    checks:
      post:
        - kind: json-pointer-equals
          path: verify/verdict.json
          param: { pointer: /verdict, value: pass }
    prose: |
      Verify that the files under `out/` do this task:

      {{plan.task}}

      Test each statement under "Done when" in `plan/plan.md` yourself, and run whatever can be run.
      Do not take the word of `out/result.md` for it.

      Write `verify/verdict.json` as `{"verdict": "pass" or "fail", "problems": ["…"]}`. One untrue
      statement is a fail. The producer gets your problems as they are, so say where each one is.
