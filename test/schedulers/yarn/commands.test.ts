import { expect, test } from "vitest";
import {
  elementCommand,
  masterCommand,
  masterEnvironment,
  masterMemoryMb,
} from "../../../src/schedulers/yarn/launch.js";
import { readSettings } from "../../../src/schedulers/yarn/settings.js";
import { folderWith, siteWith } from "./rig.js";

function settings(section: object) {
  const site = siteWith({ "resource-manager": "http://rm", "name-node": "http://nn", ...section });
  return readSettings({ site, env: { HADOOP_CONF_DIR: folderWith() } });
}

/** What a Windows NodeManager makes of it (ContainerLaunch.expandEnvironment). */
function onWindows(text: string) {
  return text
    .replaceAll("<LOG_DIR>", "C:/Hadoop Logs/c1")
    .replaceAll("<CPS>", ";")
    .replace(/\{\{|\}\}/g, "%");
}

const logs = '1>"C:/Hadoop Logs/c1/stdout" 2>"C:/Hadoop Logs/c1/stderr"';
const lean =
  "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:CompressedClassSpaceSize=64m -XX:ReservedCodeCacheSize=32m";

test("the master's container is its heap and half again, at most 2 GB more", () => {
  expect([256, 512, 4096, 8192].map(masterMemoryMb)).toEqual([384, 768, 6144, 10240]);
});

test("on Windows, every path that may hold a space is quoted", () => {
  const site = settings({
    jar: "/opt/flow.jar",
    "master-heap": "1G",
    debug: true,
    "java-options": ["-Xloggc:<LOG_DIR>/gc.log", "-Xss2m"],
    bash: "C:\\Program Files\\Git\\bin\\bash.exe",
  });
  expect(onWindows(masterCommand(site, []))).toBe(
    `"%JAVA_HOME%/bin/java" -Xmx1024m ${lean} -XX:+ExitOnOutOfMemoryError -Dhadoop.root.logger=DEBUG,console ` +
      `"-Xloggc:C:/Hadoop Logs/c1/gc.log" -Xss2m flow.Master ${logs}`,
  );
  expect(onWindows(elementCommand(site))).toBe(
    `"C:/Program Files/Git/bin/bash.exe" flow-element.sh ${logs}`,
  );
});

test("without a jar, the same line compiles the master first", () => {
  const [compile, run] = onWindows(masterCommand(settings({}), ["A.java", "B.java"])).split(" && ");
  expect(compile).toBe(
    `"%JAVA_HOME%/bin/javac" -J-Xmx256m ${lean.replaceAll("-XX", "-J-XX")} -nowarn -Xmaxerrs 1 -proc:none -d . A.java B.java ${logs}`,
  );
  expect(run).toBe(
    `"%JAVA_HOME%/bin/java" -Xmx256m ${lean} -XX:+ExitOnOutOfMemoryError flow.Master ${logs}`,
  );
});

test("a classpath written for either system serves both", () => {
  const classpath = ["$HADOOP_CONF_DIR", "${HADOOP_HOME}/share/*", "%HADOOP_HOME%/lib/*"];
  expect(onWindows(masterEnvironment(settings({ classpath })).CLASSPATH!)).toBe(
    "%HADOOP_CONF_DIR%;%HADOOP_HOME%/share/*;%HADOOP_HOME%/lib/*;%PWD%",
  );
});

test("a command that could pass cmd.exe's 8,191 characters is refused", () => {
  const command = (length: number) =>
    masterCommand(settings({ jar: "/j", "java-options": ["-".padEnd(length, "x")] }), []);
  const longest = (text: string) =>
    `@call ${text}`.replace(/\{\{JAVA_HOME\}\}|<LOG_DIR>/g, "p".repeat(260)).length;
  const room = 8191 - longest(command(1)) + 1;
  expect(longest(command(room))).toBe(8191);
  expect(() => command(room + 1)).toThrow(
    "yarn.java-options in the site file makes a command of up to 8192 characters, and Windows allows 8191",
  );
});
