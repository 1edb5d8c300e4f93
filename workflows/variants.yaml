# Variant calling with bwa, samtools and bcftools (Debian: apt install bwa samtools bcftools).
# It simulates its own genome and reads, and ends by checking that it found the variants that were planted.
#
#   flow submit workflows/variants.yaml --wait

vars:
  reads: { sheet: variants/samples.csv } # columns: sample, lane, pairs, seed
  chrom: [chr1, chr2, chrX]
  planted: variants/planted.tsv
  out: results/variants
  ref: ${out}/genome/ref.fa

defaults:
  resources: { cpus: 1, memory: 500M, time: 10m }

jobs:
  genome:
    outputs: { fasta: "${ref}" }
    run: awk -f variants/genome.awk "${all_chrom[@]}" > "$fasta"

  index:
    inputs: { fasta: "${genome.fasta}" }
    outputs: ["${ref}.bwt", "${ref}.fai"]
    run: |
      bwa index "$fasta"
      samtools faidx "$fasta"

  sequence: # stands in for the sequencer
    each: [sample, lane]
    inputs: { fasta: "${genome.fasta}", changes: "${planted}" }
    outputs:
      donor: ${out}/reads/${sample}.${lane}.fa
      fq1: ${out}/reads/${sample}.${lane}.1.fq
      fq2: ${out}/reads/${sample}.${lane}.2.fq
    run: |
      awk -v sample="$sample" -f variants/plant.awk "$changes" "$fasta" > "$donor"
      wgsim -N "$pairs" -S "$seed" -1 100 -2 100 -d 300 -e 0.002 -r 0 "$donor" "$fq1" "$fq2"

  align: # waits for the index and for its own lane's reads
    needs: index
    each: [sample, lane]
    resources: { cpus: 2 }
    inputs: { fastqs: ["${sequence.fq1}", "${sequence.fq2}"] }
    outputs: { bam: "${out}/lanes/${sample}.${lane}.bam" }
    run: |
      bwa mem -t "$FLOW_CPUS" -R "@RG\tID:$sample.$lane\tSM:$sample" "$ref" "${fastqs[@]}" |
        samtools sort -m 100M -o "$bam"

  merge: # waits for its own sample's lanes
    each: sample
    inputs: { lanes: "${align.bam}" }
    outputs: { bam: "${out}/bam/${sample}.bam", index: "${bam}.csi" }
    run: samtools merge --write-index "$bam" "${lanes[@]}"

  call: # one task a chromosome, over every sample
    each: chrom
    inputs: { bams: "${merge.bam}", indexes: "${merge.index}" }
    outputs: { bcf: "${out}/calls/${chrom}.bcf" }
    run: |
      bcftools mpileup -Ou -f "$ref" -r "$chrom" "${bams[@]}" |
        bcftools call -mv -Ou |
        bcftools view -i 'QUAL >= 30' -Ob -o "$bcf"

  concat:
    inputs: { parts: "${call.bcf}" }
    outputs: { vcf: "${out}/variants.vcf" }
    run: bcftools concat -o "$vcf" "${parts[@]}"

  check:
    inputs: { vcf: "${concat.vcf}", expected: "${planted}" }
    outputs: { found: "${out}/found.tsv" }
    run: |
      bcftools query -i 'GT="alt"' -f '[%SAMPLE\t%CHROM\t%POS\n]' "$vcf" | sort > "$found"
      grep -v '^#' "$expected" | sort | diff - "$found"
      echo "found all $(wc -l < "$found") planted variants, and no others"
