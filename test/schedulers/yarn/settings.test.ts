import { expect, test } from "vitest";
import { readSettings } from "../../../src/schedulers/yarn/settings.js";
import { folderWith, siteWith } from "./rig.js";

function xml(values: Record<string, string>, more = "") {
  const properties = Object.entries(values).map(
    ([name, value]) => `<property><name>${name}</name><value>${value}</value></property>`,
  );
  return `<?xml version="1.0"?>\n<configuration xmlns:xi="http://www.w3.org/2001/XInclude">${more}${properties.join("\n")}</configuration>`;
}

function read(files: Record<string, string>, section = {}, env = {}) {
  return readSettings({
    site: siteWith(section),
    env: { HADOOP_CONF_DIR: folderWith(files), ...env },
  });
}

const core = { "core-site.xml": xml({ "fs.defaultFS": "hdfs://nn.example:8020" }) };

test("a stock cluster needs only its host names", () => {
  const files = {
    ...core,
    "yarn-site.xml": xml({ "yarn.resourcemanager.hostname": "rm.example" }),
  };
  const settings = read(files, {}, { HADOOP_USER_NAME: "ada" });
  expect(settings).toMatchObject({
    managers: ["http://rm.example:8088"],
    nameNodes: ["http://nn.example:9870"],
    fileSystem: "hdfs://nn.example:8020",
    user: "ada",
  });
  expect(settings.staging("ada")).toBe("/user/ada/.flow");
});

test("high availability gives every address, over https where the policy says so", () => {
  const settings = read({
    "core-site.xml": xml({ "fs.defaultFS": "hdfs://lake" }),
    "hdfs-site.xml": xml({
      "dfs.http.policy": "HTTPS_ONLY",
      "dfs.ha.namenodes.lake": "a, b",
      "dfs.namenode.rpc-address.lake.a": "one.example:8020",
      "dfs.namenode.https-address.lake.a": "0.0.0.0:50470",
      "dfs.namenode.rpc-address.lake.b": "two.example:8020",
    }),
    "yarn-site.xml": xml({
      "yarn.resourcemanager.ha.enabled": "true",
      "yarn.resourcemanager.ha.rm-ids": "rm1,rm2",
      "yarn.resourcemanager.hostname.rm1": "one.example",
      "yarn.resourcemanager.webapp.address.rm2": "two.example:9088",
    }),
  });
  expect(settings).toMatchObject({
    managers: ["http://one.example:8088", "http://two.example:9088"],
    nameNodes: ["https://one.example:50470", "https://two.example:9871"],
    fileSystem: "hdfs://lake",
  });
});

test("includes, references, variables and final values are read as Hadoop reads them", () => {
  const includes =
    '<xi:include href="more/hosts.xml"/><xi:include href="absent.xml"><xi:fallback/></xi:include>';
  const files = {
    ...core,
    "more/hosts.xml":
      "<property><name>host</name><value>rm.${env.ZONE}</value><final>true</final></property>",
    "yarn-site.xml": `\ufeff${xml(
      {
        host: "ignored",
        "yarn.resourcemanager.webapp.address": "${host}:${env.PORT:-007}",
        "yarn.application.classpath": "\r\n  $HADOOP_CONF_DIR,\r\n  /opt/hadoop/*\r\n",
      },
      includes,
    )}`,
  };
  expect(read(files, {}, { ZONE: "example" })).toMatchObject({
    managers: ["http://rm.example:007"],
    classpath: ["$HADOOP_CONF_DIR", "/opt/hadoop/*"],
  });
});

test("the site file wins, and is enough by itself", () => {
  const section = {
    "resource-manager": ["http://a:1/", "http://b:1"],
    "name-node": "http://c:2",
    staging: "/tmp/flow/",
  };
  const expected = {
    managers: ["http://a:1", "http://b:1"],
    nameNodes: ["http://c:2"],
    fileSystem: "hdfs://",
  };
  expect(read(core, section)).toMatchObject(expected);
  expect(read({}, section)).toMatchObject(expected);
  expect(read({}, section).staging("ada")).toBe("/tmp/flow");
});

test("what is missing, broken or secured is named", () => {
  expect(() => read({})).toThrow(
    /^cannot find the ResourceManager: \S+ holds no Hadoop settings\n.*\n.*--scheduler local/,
  );
  expect(() => read({ "core-site.xml": xml({ "fs.defaultFS": "s3a://bucket" }) })).toThrow(
    /^cannot find the NameNode: \S+ has no hdfs:\/\/ in fs.defaultFS/,
  );
  expect(() =>
    read({ ...core, "yarn-site.xml": "<configuration>\n<property>\n</configuration>" }),
  ).toThrow(/yarn-site.xml:3 cannot read Hadoop's settings/);
  expect(() => read({ "core-site.xml": xml({}, '<xi:include href="core-site.xml"/>') })).toThrow(
    "it includes itself",
  );
  expect(() =>
    read({ "core-site.xml": xml({ "hadoop.security.authentication": "KERBEROS" }) }),
  ).toThrow("this Hadoop cluster demands Kerberos");
  expect(() => read(core, { "master-heap": "512" })).toThrow(/^yarn.master-heap: /);
});
