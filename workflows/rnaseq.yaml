# From a folder of FASTQ files to the genes that differ between two conditions.
# It needs STAR and fastp (Debian: apt install rna-star fastp), and micromamba, mamba or conda.
#
#   mkdir project && cd project && LAB/rnaseq/simulate.py     # LAB is this file's folder
#   flow submit LAB/rnaseq.yaml --workdir . --wait

vars:
  fastq: { glob: "reads/{sample}_S*_{lane}_R1.fastq.gz" } # a row for each file: fastq, sample, lane
  design: # adds the column `condition`, and refuses a sheet that does not fit the schema
    sheet: design.csv
    join: sample
    schema: ${pipeline_dir}/rnaseq/design.schema.yaml

defaults:
  resources: { memory: 500M, time: 10m }

jobs:
  index: # flow watches the two files that the script names
    outputs: { folder: results/index }
    run: |
      STAR --runMode genomeGenerate --genomeDir "$folder" --outFileNamePrefix "$folder/" \
        --genomeFastaFiles genome.fa --sjdbGTFfile genes.gtf --genomeSAindexNbases 7

  trim: # one task for each file
    each: [sample, lane]
    resources: { memory: "1500M + 3 * size(${fastq})" }
    outputs:
      reads: results/trimmed/${sample}.${lane}.fastq
      qc: results/qc/${sample}.${lane}.json
    temp: ["${reads}"] # deleted once `align` has read it
    run: fastp --thread 1 -i "$fastq" -o "$reads" --json "$qc" --html /dev/null

  align: # waits for the index, and for its own sample's lanes alone
    each: sample
    resources: { memory: 1G }
    inputs: { genome: "${index.folder}", lanes: "${trim.reads}" }
    outputs: { folder: "results/star/${sample}" }
    run: |
      STAR --genomeDir "$genome" --readFilesIn "$(IFS=,; echo "${lanes[*]}")" \
        --quantMode GeneCounts --outSAMtype None --outFileNamePrefix "$folder/"

  matrix: # a gather, in Python. Each file comes with the values of the task that made it.
    inputs: { tables: "${align.folder}/ReadsPerGene.out.tab" }
    outputs: { counts: results/counts.tsv }
    run: |
      #!/usr/bin/env python3
      import json, os
      task = json.load(open(os.environ["FLOW_VALUES"]))
      with open(task["outputs"]["counts"]["path"], "w") as out:
          for table in task["inputs"]["tables"]:
              for gene, count, *_ in map(str.split, open(table["path"])):
                  if not gene.startswith("N_"):
                      print(gene, table["vars"]["sample"], count, sep="\t", file=out)

  compare: # an edit of compare.py, of the module that it imports or of env.yaml reruns only this
    conda: ${pipeline_dir}/rnaseq/env.yaml
    inputs: { counts: "${matrix.counts}" }
    outputs: { genes: results/different.tsv }
    run: python "$FLOW_PIPELINE_DIR/rnaseq/compare.py" "$counts" "$FLOW_ROWS" > "$genes"
