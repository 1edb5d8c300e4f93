# A random search for a small neural network's learning rate and weight decay, and then a longer run
# of the best trial. It needs only Python 3. To try it, with $lab set to this folder:
#
#   cp -r "$lab/sweep/rings" . && cd rings && "$lab/sweep/simulate.py" rings > points.csv
#   flow submit "$lab/sweep.yaml" --workdir . --vars vars.yaml --only trial=1 --wait
#   flow submit --wait
#   flow submit --wait --set trials=8    # the first trials stay done

include: shared/templates.yaml

vars:
  data: { required: "a CSV file of numbers, whose last column is the class, 0 or 1" }
  trials: 20
  trial: { from: 1, to: "${trials}" }
  rate: { random: 1, each: trial, from: 0.01, to: 0.3, scale: log }
  decay: { random: 1, each: trial, from: 1e-6, to: 1e-3, scale: log }
  epochs: 20
  final_epochs: 100
  best: { sheet: "${choose.winner}" } # read at run time. Columns: best_trial, best_rate, …

defaults:
  resources: { cpus: 1, memory: 200M, time: 5m }
  setup: network() { python3 "$FLOW_PIPELINE_DIR/sweep/network.py" "$@"; }

templates:
  training: # An attempt that is killed leaves its checkpoint, and the next one goes on from there.
    extends: long
    inputs: { points: "${data}" }
    keep: ["${folder}/checkpoint.json"]
    versions: python3 --version

jobs:
  train:
    extends: training
    each: trial
    outputs: { folder: "results/trials/${trial}", model: "${folder}/model.json" }
    temp: ["${folder}", "${model}"]
    run: network train "$points" "$model" --rate "$rate" --decay "$decay" --epochs "$epochs"

  score:
    each: trial
    inputs: { points: "${data}", model: "${train.model}" }
    outputs: { row: "results/scores/${trial}.tsv" }
    run: network score "$points" "$model" --trial "$trial" > "$row"

  leaderboard: # over the trials that finished
    extends: table
    needs: { job: score, at-least: 50% }
    inputs: { parts: "${score.row}" }
    outputs: { table: results/leaderboard.tsv }

  choose:
    inputs: { table: "${leaderboard.table}" }
    outputs: { winner: results/best.tsv }
    run: network choose "$table" > "$winner"

  final:
    extends: training
    each: best_trial
    outputs:
      folder: results/final
      model: ${folder}/model.json
      row: ${folder}/score.tsv
    run: |
      network train "$points" "$model" \
        --rate "$best_rate" --decay "$best_decay" --epochs "$final_epochs"
      network score "$points" "$model" --trial "$best_trial" | tee "$row"
