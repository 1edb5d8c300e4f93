export * from "../files/missing-inputs.js";
