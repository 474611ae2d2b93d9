description: Several agents examine one subject side by side, and one more merges what they found.

plan:
  task: "{{arg.task}}"
  # One agent for each.
  lanes:
    - { id: correctness, task: "Look for wrong results and cases that are not handled." }
    - { id: security, task: "Look for ways in which input or access could be abused." }
    - { id: clarity, task: "Look for what a newcomer would misread." }

nodes:
  - id: "map-{{lane.id}}"
    phase: map
    deps: []
    tools: { allow: [read, grep, find, ls, write] }
    contract:
      artifacts: ["map/{{lane.id}}/findings.json"]
      owns: ["map/{{lane.id}}/**"]
      readScope: ["{{WORKSPACE}}"]
    checks:
      post:
        - kind: count-floor
          path: "map/{{lane.id}}/findings.json"
          param: { path: findings, min: 0 }
    prose: |
      You are one of several agents at work on this task, in {{WORKSPACE}}:

      {{plan.task}}

      Keep to your own part: {{lane.task}}

      Write `map/{{lane.id}}/findings.json` as
      `{"findings": [{"claim": "…", "evidence": "…", "where": "…"}]}`. Report only what you saw.
      An empty list is a good answer if there is nothing to find.

  - id: reduce
    phase: reduce
    deps: ["map-{{lane.id}}"]
    tools: { allow: [read, grep, find, ls, write] }
    inject: ["{{RUN}}/map/{{lane.id}}/findings.json"]
    contract:
      artifacts: [out/result.md]
      owns: ["out/**"]
      readScope: ["{{RUN}}/map", "{{WORKSPACE}}"]
    checks:
      post: [{ kind: non-empty, path: out/result.md }]
    prose: |
      Several agents worked on this task, each on one part:

      {{plan.task}}

      - `map/{{lane.id}}/findings.json`: {{lane.task}}

      Merge their findings into `out/result.md`, the most important first. Join those that say the
      same. Where two disagree, look in {{WORKSPACE}} and settle it. Drop any without evidence.
