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
    photos() { sed -n "$(($1 + 1)),$(($1 + $2))p" "$views"; }

jobs:
  cameras:
    outputs: { views: "${out}/views.txt" }
    run: printf '%s\n' "${all_photo[@]}" > "$views"

  features:
    each: by40
    inputs: { views: "${cameras.views}" }
    outputs: { block: "${out}/features/${by40}.txt" }
    run: photos "$by40_start" "$by40_size" > "$block"

  pairs:
    inputs: { blocks: "${features.block}" }
    outputs: { list: "${out}/pairs.txt" }
    run: sort "${blocks[@]}" > "$list"

  matches:
    needs: [features, pairs]
    each: by20
    inputs: { views: "${cameras.views}" }
    outputs: { block: "${out}/matches/${by20}.txt" }
    run: photos "$by20_start" "$by20_size" > "$block"

  structure:
    inputs: { blocks: "${matches.block}" }
    outputs: { points: "${out}/structure.txt" }
    run: sort "${blocks[@]}" > "$points"

  depth:
    needs: structure
    each: by12
    resources: { gpus: "${gpus}" }
    limit: 2 # leaves GPUs for others
    retry: { times: 2, for: [lost] } # pre-emption, or a node that went down
    inputs: { views: "${cameras.views}" }
    outputs: { block: "${out}/depth/${by12}.txt" }
    run: photos "$by12_start" "$by12_size" > "$block"

  mesh:
    resources: { memory: 500M }
    inputs: { blocks: "${depth.block}" }
    outputs: { surface: "${out}/mesh.txt" }
    run: sort "${blocks[@]}" > "$surface"

  texture:
    needs: depth
    inputs: { points: "${structure.points}", surface: "${mesh.surface}" }
    outputs: { model: "${out}/model.txt" }
    run: |
      cmp "$points" "$surface"
      echo "a model from $(wc -l < "$surface") photos" | tee "$model"
