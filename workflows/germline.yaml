# Germline variant calling (Debian: apt install bwa samtools bcftools fastp).
# One copy serves every project. A project is a folder with two sheets and a vars file.
# To try it on simulated reads, with $lab set to this folder:
#
#   cp -r "$lab/germline/family" . && cd family && "$lab/germline/simulate.sh"
#   flow submit "$lab/germline.yaml" --workdir . --vars vars.yaml --only sample=mother --wait
#   flow submit --wait

include: shared/templates.yaml

vars:
  genome: { required: "the reference FASTA, plain or gzipped" }
  samples: { sheet: samples.tsv } # columns: sample, cohort
  # A unit is one library on one run. Columns: sample, unit, platform, fq1, fq2 (empty if unpaired)
  units: { sheet: units.tsv, join: sample, unmatched: error }
  trimming: "yes"
  mark_duplicates: "yes"
  filters:
    - { kind: snps, reject: QUAL < 30 || MQ < 40 }
    - { kind: indels, reject: QUAL < 50 || IMF < 0.2 }
  contig: { lines: "${reference.contigs}" } # read at run time

defaults:
  resources: { cpus: 1, memory: 500M, time: 10m }

templates:
  trim:
    each: [sample, unit]
    inputs: { raw: ["${fq1}", "${fq2}"] }
    versions: fastp --version
    setup: trim() { fastp --thread "$FLOW_CPUS" --dont_eval_duplication --html /dev/null "$@"; }

jobs:
  reference:
    inputs: { given: "${genome}" }
    outputs: { fasta: results/genome/genome.fa, fai: "${fasta}.fai", contigs: "${fasta}.contigs" }
    run: |
      gzip -cdf "$given" > "$fasta"
      samtools faidx "$fasta"
      cut -f 1 "$fai" > "$contigs"

  index:
    extends: long
    inputs: { fasta: "${reference.fasta}" }
    outputs: { folder: results/bwa, bwt: "${folder}/genome.bwt" }
    run: bwa index -p "${bwt%.bwt}" "$fasta"

  trim-single:
    extends: trim
    only: { trimming: "yes", fq2: "" }
    outputs:
      r1: results/trimmed/${sample}/${unit}.fq.gz
      report: results/qc/single/${sample}/${unit}.json
    temp: ["${r1}"]
    run: trim -i "${raw[0]}" -o "$r1" --json "$report"

  trim-paired:
    extends: trim
    only: { trimming: "yes" }
    except: { fq2: "" }
    outputs:
      r1: results/trimmed/${sample}/${unit}.1.fq.gz
      r2: results/trimmed/${sample}/${unit}.2.fq.gz
      report: results/qc/paired/${sample}/${unit}.json
    temp: ["${r1}", "${r2}"]
    run: trim -i "${raw[0]}" -I "${raw[1]}" -o "$r1" -O "$r2" --json "$report"

  align:
    extends: long
    each: [sample, unit]
    scratch: true
    inputs:
      bwt: ${index.bwt}
      reads:
        first:
          - ["${trim-paired.r1}", "${trim-paired.r2}"]
          - ${trim-single.r1}
          - ["${fq1}", "${fq2}"]
    outputs: { bam: "results/aligned/${sample}/${unit}.bam" }
    temp: ["${bam}"]
    versions: bwa 2>&1 | grep Version; samtools version | head -n 1
    run: |
      group="@RG\tID:$sample.$unit\tSM:$sample\tLB:$unit\tPL:$platform"
      bwa mem -t "$FLOW_CPUS" -R "$group" "${bwt%.bwt}" "${reads[@]}" |
        samtools fixmate -m -u - - |
        samtools sort -m 200M -T "$TMPDIR/sort" -o "$bam"

  mark:
    each: [sample, unit]
    only: { mark_duplicates: "yes" }
    inputs: { aligned: "${align.bam}" }
    outputs: { bam: "results/marked/${sample}/${unit}.bam" }
    temp: ["${bam}"]
    run: samtools markdup "$aligned" "$bam"

  merge:
    each: sample
    inputs: { parts: { first: ["${mark.bam}", "${align.bam}"] } }
    outputs: { bam: "results/bam/${sample}.bam", csi: "${bam}.csi" }
    run: samtools merge --write-index "$bam" "${parts[@]}"

  call: # one task a contig, over every sample
    extends: long
    each: contig
    inputs:
      bams: ${merge.bam}
      fasta: ${reference.fasta}
      indexes: ["${merge.csi}", "${reference.fai}"]
    outputs: { bcf: "results/called/${contig}.bcf" }
    versions: bcftools --version | head -n 1
    run: |
      bcftools mpileup -Ou -f "$fasta" -r "$contig" "${bams[@]}" |
        bcftools call -mv -Ob -o "$bcf"

  filter:
    each: kind
    inputs: { parts: "${call.bcf}", fasta: "${reference.fasta}" }
    outputs: { bcf: "results/filtered/${kind}.bcf", csi: "${bcf}.csi" }
    run: |
      bcftools concat -Ou "${parts[@]}" |
        bcftools norm -m -any -f "$fasta" -Ou |
        bcftools view --types "$kind" -Ou |
        bcftools filter --soft-filter "poor_$kind" --exclude "$reject" -Ob -o "$bcf"
      bcftools index "$bcf"

  combine:
    inputs: { parts: "${filter.bcf}", indexes: "${filter.csi}" }
    outputs: { vcf: results/variants.vcf.gz }
    run: bcftools concat --allow-overlaps -Oz -o "$vcf" "${parts[@]}"

  stats:
    each: sample
    inputs: { bam: "${merge.bam}" }
    outputs: { row: "results/qc/${sample}.tsv" }
    run: |
      count() { samtools view -c -F secondary,supplementary "$@" "$bam"; }
      printf '%s\t%s\t%s\t%s\t%s\n' sample cohort reads unmapped duplicates \
        "$sample" "$cohort" "$(count)" "$(count -f unmap)" "$(count -f dup)" > "$row"

  qc: # over the samples that succeeded
    extends: table
    needs: { job: stats, when: always }
    inputs: { parts: "${stats.row}" }
    outputs: { table: results/qc.tsv }
