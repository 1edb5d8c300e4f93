// The types of the imports that the build generates. See scripts/generated-modules.mjs.

declare module "*?raw" {
  const text: string;
  export default text;
}

declare module "*?folder" {
  const texts: Record<string, string>;
  export default texts;
}

declare module "*?page" {
  const script: string;
  export default script;
}

declare module "*?check" {
  const isValid: (data: unknown) => boolean;
  export default isValid;
}

declare module "*?validator" {
  const validate: import("ajv").ValidateFunction;
  export default validate;
}
