import { expect, test } from "vitest";
import { isSecretName, maskSecrets, secretValues } from "../../src/system/secrets.js";

test("a name marks a secret only if the value is one", () => {
  const secrets =
    `api_token token db_password PGPASSWORD AWS_SECRET_ACCESS_KEY awsSecretKey HF_TOKEN
    OPENAI_API_KEY apikey client-secret MYSQL_PWD SLURM_JWT GITHUB_TOKEN_2`.split(/\s+/);
  const others = `max_tokens tokenizer token_file pad_token token_count password_file key sort_key
    secretome secretion pass first_pass PWD sample GOOGLE_CREDENTIALS_PATH`.split(/\s+/);
  expect([...secrets, ...others].filter(isSecretName)).toEqual(secrets);
});

test("a secret is hidden inside other text, unless it is so short that it could be anything", () => {
  const values = { db_password: "made-up-$&", api_token: "1", user: "someone" };
  const secrets = secretValues(Object.entries(values));
  expect(maskSecrets("db://someone:made-up-$&@host1", secrets)).toBe("db://someone:********@host1");
});
