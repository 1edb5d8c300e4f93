# A nightly hardware regression with Icarus Verilog (Debian: apt install iverilog).
# The design has a planted bug, so the `shift` runs of the wide build fail although the simulator exits 0.
#
#   flow submit workflows/regression.yaml --wait                  # exits 1
#   cat workflows/results/regression/summary.txt
#   flow resubmit workflows/regression.yaml --set waves=1         # the failures again: same seeds, with waveforms

vars:
  builds:
    - { config: narrow, width: 8 }
    - { config: wide, width: 32 }
  tests: { sheet: regression/tests.csv } # columns: test, reseed
  seed: { random: "${reseed}" } # each test gets its own number of seeds, drawn once
  waves: 0
  out: results/regression

defaults:
  resources: { cpus: 1, memory: 200M, time: 5m }

jobs:
  build:
    each: config
    inputs: { sources: [regression/bench.v, regression/alu.v] }
    outputs: { program: "${out}/${config}/bench.vvp" }
    run: iverilog -P "bench.WIDTH=$width" -o "$program" "${sources[@]}"

  simulate: # waits for its own configuration's build
    each: [config, test, seed]
    inputs: { program: "${build.program}" }
    pass: "^TEST FINISHED"
    fail: "^ERROR"
    run: | # The waveform is not an output, since most runs write none.
      options=("+test=$test" "+seed=$seed")
      if [[ $waves == 1 ]]; then options+=("+waves=${program%/*}/$test.$seed.vcd"); fi
      vvp -n "$program" "${options[@]}"

  summary:
    needs: { job: simulate, when: always }
    outputs: { counts: "${out}/summary.txt" }
    run: | # FLOW_UPSTREAM has the columns id, state, config, test, seed
      tail -n +2 "$FLOW_UPSTREAM" | cut -f 2-4 | sort | uniq -c |
        awk '{ print $3, $4 ":", $1, $2 }' | sort | tee "$counts"
