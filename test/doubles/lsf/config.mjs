// The cluster that this TEST DOUBLE of LSF pretends to be. test/clusters/lsf-double.sh lists the variables.
import { userInfo } from "node:os";

const setting = (name, otherwise) => Number(process.env[`LSF_DOUBLE_${name}`] || otherwise);

export const ibm = process.env.LSF_DOUBLE_DIALECT !== "volclava";
export const user = userInfo().username;
export const cleanSeconds = setting("CLEAN_PERIOD", 3600);
export const maxArray = setting("MAX_ARRAY", 1000);
export const maxPending = setting("MAX_PEND", Infinity);

export const models = { RefModel: 10, FastModel: 20 };
export const host = {
  name: "n1",
  model: "FastModel",
  slots: setting("SLOTS", 64),
  memoryMb: 256 * 1024,
};
export const factorOf = (name) => models[name === host.name ? host.model : name];

/** Run limits are minutes on the reference. */
export const queues = {
  normal: {},
  gpu: {},
  short: { defaultRun: 2, maxRun: 4, reference: "RefModel", memoryMb: 4000 },
};

/** LSF_UNIT_FOR_LIMITS is not set, so the dialects differ in the unit of -M. */
export const limitUnitMb = ibm ? 1 / 1024 : 1;

export const configuration = (folder) => ({
  "lsf.conf": `# A test double\nLSF_CONFDIR=${folder}\nLSB_CONFDIR=${folder}\nLSB_JOB_MEMLIMIT=y\n`,
  "lsb.queues": Object.entries(queues)
    .map(([name, { defaultRun, maxRun, reference }]) => {
      const limit = maxRun ? `RUNLIMIT = ${defaultRun}/${reference} ${maxRun}/${reference}\n` : "";
      return `Begin Queue\nQUEUE_NAME = ${name}\n${limit}End Queue\n`;
    })
    .join(""),
});
