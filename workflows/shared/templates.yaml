# The templates that germline.yaml and sweep.yaml share. A lab would set its own sizes here.

templates:
  long: # the jobs that take most of a run's time
    resources: { memory: 1G, time: 1h }
    retry: { times: 2, for: [memory, timeout, lost] } # doubles whatever ran out

  table: # stacks the TSV files in the input "parts", under one header, as the output "table"
    run: awk 'NR == 1 || FNR > 1' "${parts[@]}" /dev/null > "$table"
