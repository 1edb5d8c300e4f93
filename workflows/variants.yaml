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
    outputs: ["${ref}"]
    run: awk -f variants/genome.awk "${all_chrom[@]}" > "$ref"

  index:
    needs: genome
    outputs: ["${ref}.bwt", "${ref}.fai"]
    run: |
      bwa index "$ref"
      samtools faidx "$ref"

  sequence: # stands in for the sequencer
    needs: genome
    each: [sample, lane]
    inputs: ["${planted}"]
    outputs: ["${out}/reads/${sample}.${lane}.1.fq", "${out}/reads/${sample}.${lane}.2.fq"]
    run: |
      stem=$out/reads/$sample.$lane
      awk -v sample="$sample" -f variants/plant.awk "$planted" "$ref" > "$stem.fa"
      wgsim -N "$pairs" -S "$seed" -1 100 -2 100 -d 300 -e 0.002 -r 0 "$stem.fa" "$stem.1.fq" "$stem.2.fq"

  align: # waits for the index and for its own lane's reads
    needs: [index, sequence]
    each: [sample, lane]
    resources: { cpus: 2 }
    outputs: ["${out}/lanes/${sample}.${lane}.bam"]
    run: |
      stem=$out/reads/$sample.$lane
      bwa mem -t "$FLOW_CPUS" -R "@RG\tID:$sample.$lane\tSM:$sample" "$ref" "$stem.1.fq" "$stem.2.fq" |
        samtools sort -m 100M -o "$out/lanes/$sample.$lane.bam"

  merge: # waits for its own sample's lanes
    needs: align
    each: sample
    outputs: ["${out}/bam/${sample}.bam"]
    run: |
      bams=(); for l in "${all_lane[@]}"; do bams+=("$out/lanes/$sample.$l.bam"); done
      samtools merge -f --write-index "$out/bam/$sample.bam" "${bams[@]}"

  call: # one task a chromosome, over every sample
    needs: merge
    each: chrom
    outputs: ["${out}/calls/${chrom}.bcf"]
    run: |
      bams=(); for s in "${all_sample[@]}"; do bams+=("$out/bam/$s.bam"); done
      bcftools mpileup -Ou -f "$ref" -r "$chrom" "${bams[@]}" |
        bcftools call -mv -Ou |
        bcftools view -i 'QUAL >= 30' -Ob -o "$out/calls/$chrom.bcf"

  concat:
    needs: call
    outputs: ["${out}/variants.vcf"]
    run: |
      parts=(); for c in "${all_chrom[@]}"; do parts+=("$out/calls/$c.bcf"); done
      bcftools concat -o "$out/variants.vcf" "${parts[@]}"

  check:
    needs: concat
    inputs: ["${planted}"]
    outputs: ["${out}/found.tsv"]
    run: |
      bcftools query -i 'GT="alt"' -f '[%SAMPLE\t%CHROM\t%POS\n]' "$out/variants.vcf" | sort > "$out/found.tsv"
      grep -v '^#' "$planted" | sort | diff - "$out/found.tsv"
      echo "found all $(wc -l < "$out/found.tsv") planted variants, and no others"
