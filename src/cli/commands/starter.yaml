# Run it:  flow submit FILE
# Then:    flow status FILE

vars:
  # One value, a list, or a table such as  samples: { sheet: samples.csv }
  greeting: Hello
  who: [Ada, Grace, Edsger]

defaults:
  resources: { cpus: 1, memory: 200M, time: 5m }

jobs:
  # One task for each value of "who". On a cluster they go as one array job.
  greet:
    each: who
    outputs: ["greetings/${who}.txt"]
    # Plain bash. Variables arrive as shell variables.
    run: echo "$greeting, $who!" > "greetings/$who.txt"

  # Waits for every task of greet. all_who is a bash array of the values.
  collect:
    needs: greet
    outputs: [greetings.txt]
    run: |
      for one in "${all_who[@]}"; do
        cat "greetings/$one.txt"
      done | tee greetings.txt
