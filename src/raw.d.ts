declare module "*?raw" {
  const text: string;
  export default text;
}

declare module "*?page" {
  const script: string;
  export default script;
}

declare module "*?validator" {
  const validate: import("ajv").ValidateFunction;
  export default validate;
}
