# The smallest useful pipeline: one job, a task for each name, and a gather. It needs only bash.
#
#   flow submit workflows/hello.yaml --wait
#   flow submit workflows/hello.yaml --wait --set who=Ada,Grace,Alan,Edsger    # runs only what is new

vars:
  who: [Ada, Grace, Alan]
  out: results/hello

defaults:
  resources: { cpus: 1, memory: 100M, time: 5m }

jobs:
  choose:
    outputs: { file: "${out}/greeting.txt" }
    run: echo Hello > "$file"

  greet: # one task a name: an array job on a cluster
    each: who
    inputs: { greeting: "${choose.file}" }
    outputs: { card: "${out}/to/${who}.txt" }
    run: echo "$(<"$greeting"), $who!" | tee "$card"

  collect: # waits for every greet task, since it reads their outputs
    inputs: { cards: "${greet.card}" }
    outputs: { all: "${out}/all.txt" }
    run: cat "${cards[@]}" | tee "$all"
