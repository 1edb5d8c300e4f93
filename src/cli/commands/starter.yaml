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
    outputs: { card: "greetings/${who}.txt" }
    # Plain bash. Variables and named files arrive as shell variables.
    run: echo "$greeting, $who!" > "$card"

  # Waits for every task of greet, since it reads their outputs. "cards" is a bash array of them.
  collect:
    inputs: { cards: "${greet.card}" }
    outputs: { all: greetings.txt }
    run: cat "${cards[@]}" | tee "$all"
