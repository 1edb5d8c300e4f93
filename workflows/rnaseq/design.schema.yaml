type: object
required: [sample, condition]
properties:
  sample: { type: string, pattern: "^[A-Za-z0-9]+$" }
  condition: { enum: [control, treated] }
