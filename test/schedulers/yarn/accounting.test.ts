import { expect, test } from "vitest";
import { accountingFromApplication } from "../../../src/schedulers/yarn/progress.js";

/** The frame is Hadoop 3.4.2's. */
function failedWith(stderr: string) {
  const diagnostics = [
    "Application application_1_0024 failed 2 times in previous 600000 milliseconds due to AM Container for appattempt_1_0024_000002 exited with  exitCode: 1",
    "Failing this attempt.Diagnostics: [2026-01-05 13:30:38.816]Exception from container-launch.",
    "Container id: container_1_0024_02_000001",
    "Exit code: 1\n",
    "[2026-01-05 13:30:38.934]Container exited with a non-zero exit code 1. Error file: prelaunch.err.",
    "Last 4096 bytes of prelaunch.err :",
    "Last 4096 bytes of stderr :",
    `${stderr}\n\n`,
    "For more detailed output, check the application tracking page: http://rm:8088/cluster/app/application_1_0024 Then click on links to logs of each attempt.",
    ". Failing the application.",
  ].join("\n");
  return accountingFromApplication(
    { id: "application_1_0024", user: "ada", state: "FAILED", finalStatus: "FAILED", diagnostics },
    "",
  );
}

test.each([
  [
    "/bin/bash: line 1: /opt/jre/bin/javac: No such file or directory",
    "the nodes have no Java compiler; set yarn.jar in the site file to a master that is built already",
  ],
  [
    "java.lang.NoClassDefFoundError: org/apache/hadoop/conf/Configuration\n\tat flow.Master.main(Master.java:73)",
    "java.lang.NoClassDefFoundError: org/apache/hadoop/conf/Configuration; set yarn.classpath in the site file to Hadoop's jars on the nodes",
  ],
  [
    "Unrecognized VM option 'Fast'\nError: Could not create the Java Virtual Machine.\nError: A fatal exception has occurred. Program will exit.",
    "Unrecognized VM option 'Fast'",
  ],
  [
    "INFO Connecting\njava.io.IOException: No space left on device",
    "java.io.IOException: No space left on device",
  ],
])("a failed master's cause is picked out of YARN's diagnostics: %s", (stderr, cause) => {
  expect(failedWith(stderr)).toEqual({
    cause: "lost",
    detail: `the master of application_1_0024 failed: ${cause}`,
  });
});
