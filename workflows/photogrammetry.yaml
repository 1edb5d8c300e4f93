# The shape of a photogrammetry run: single jobs between arrays that take the photos in blocks of different sizes.
# Each stage only lists the photos that it was given. Put your program's commands in their place.
#
#   flow submit workflows/photogrammetry.yaml --wait
#   flow submit workflows/photogrammetry.yaml --wait --set gpus=0     # where there is no GPU

vars:
  photo: { lines: photogrammetry/photos.txt } # for real photos: { glob: "photos/*.jpg" }
  by40: { total: "${all_photo}", size: 40 } # gives by40, by40_start and by40_size
  by20: { total: "${all_photo}", size: 20 }
  by12: { total: "${all_photo}", size: 12 }
  gpus: 1
  out: results/photogrammetry

defaults:
  resources: { cpus: 1, memory: 200M, time: 10m }
  setup: |
    # photos START COUNT: those lines of the list of views
    photos() { sed -n "$(($1 + 1)),$(($1 + $2))p" "$out/views.txt"; }

jobs:
  cameras:
    outputs: ["${out}/views.txt"]
    run: printf '%s\n' "${all_photo[@]}" > "$out/views.txt"

  features:
    needs: cameras
    each: by40
    outputs: ["${out}/features/${by40}.txt"]
    run: photos "$by40_start" "$by40_size" > "$out/features/$by40.txt"

  pairs:
    needs: features
    outputs: ["${out}/pairs.txt"]
    run: sort "$out"/features/*.txt > "$out/pairs.txt"

  matches:
    needs: [features, pairs]
    each: by20
    outputs: ["${out}/matches/${by20}.txt"]
    run: photos "$by20_start" "$by20_size" > "$out/matches/$by20.txt"

  structure:
    needs: matches
    outputs: ["${out}/structure.txt"]
    run: sort "$out"/matches/*.txt > "$out/structure.txt"

  depth:
    needs: structure
    each: by12
    resources: { gpus: "${gpus}" }
    limit: 2 # leaves GPUs for others
    retry: { times: 2, for: [lost] } # pre-emption, or a node that went down
    outputs: ["${out}/depth/${by12}.txt"]
    run: photos "$by12_start" "$by12_size" > "$out/depth/$by12.txt"

  mesh:
    needs: depth
    resources: { memory: 500M }
    outputs: ["${out}/mesh.txt"]
    run: sort "$out"/depth/*.txt > "$out/mesh.txt"

  texture:
    needs: [structure, depth, mesh]
    outputs: ["${out}/model.txt"]
    run: |
      cmp "$out/structure.txt" "$out/mesh.txt"
      echo "a model from $(wc -l < "$out/mesh.txt") photos" | tee "$out/model.txt"
