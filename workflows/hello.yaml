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
    outputs: ["${out}/greeting.txt"]
    run: echo Hello > "$out/greeting.txt"

  greet: # one task a name: an array job on a cluster
    needs: choose
    each: who
    outputs: ["${out}/to/${who}.txt"]
    run: echo "$(<"$out/greeting.txt"), $who!" | tee "$out/to/$who.txt"

  collect: # waits for every greet task
    needs: greet
    outputs: ["${out}/all.txt"]
    run: |
      for name in "${all_who[@]}"; do cat "$out/to/$name.txt"; done | tee "$out/all.txt"
