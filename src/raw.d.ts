declare module "*?raw" {
  const text: string;
  export default text;
}

declare module "*?validator" {
  const validate: import("ajv").ValidateFunction;
  export default validate;
}
