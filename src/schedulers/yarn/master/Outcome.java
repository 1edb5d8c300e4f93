package flow;

import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.yarn.api.records.ContainerExitStatus;
import org.apache.hadoop.yarn.api.records.ContainerStatus;

/** How an element ended, as the last three columns of ended.tsv. */
final class Outcome {
  /** element.sh exits with this where it cannot use the work directory. */
  private static final int NO_WORKDIR = 97;

  static final Outcome CANCELLED = new Outcome("cancelled", "", "");

  final String cause, peakMb, detail;

  Outcome(String cause, String peakMb, String detail) {
    this.cause = cause;
    this.peakMb = peakMb;
    this.detail = detail.replaceAll("\\[\\d{4}-[-\\d :.]+\\]", " ").replaceAll("\\s+", " ").trim();
  }

  static Outcome lost(String detail) {
    return new Outcome("lost", "", detail.length() > 1000 ? detail.substring(0, 1000) : detail);
  }

  static Outcome of(ContainerStatus status, String host, String workdir) {
    String said = String.valueOf(status.getDiagnostics());
    String which = status.getContainerId() + " on " + host;
    switch (status.getExitStatus()) {
      case 0:
        return new Outcome("", "", "");
      case 1:
        return new Outcome("", "", which + " exited with status 1");
      case NO_WORKDIR:
        return lost(unusable(workdir, "cannot be seen or written by the containers' account on " + host));
      case ContainerExitStatus.KILLED_EXCEEDED_PMEM:
      case ContainerExitStatus.KILLED_EXCEEDED_VMEM:
        // A dump of the process tree follows.
        String first = said.split("Killing container|\n")[0].replaceFirst("Container \\[.*?\\]", which);
        return new Outcome("memory", peak(said), first);
      default:
        // Cut what only says that the launch script printed nothing.
        String words = said.replaceAll("(?s)Exception from container-launch.*?Exit code: \\d+", "")
            .replaceAll("Container exited with a non-zero exit code \\d+\\.|Error files?: .*|Last \\d+ bytes of .* :", "");
        return lost(which + " ended with status " + status.getExitStatus() + ": " + words);
    }
  }

  static String unusable(String workdir, String how) {
    return "the work directory " + workdir + " " + how
        + "; it must be shared with the nodes, and writable by the containers' account";
  }

  private static String peak(String said) {
    Matcher usage = Pattern.compile("Current usage: ([\\d.]+) ([KMGT])B").matcher(said);
    if (!usage.find()) return "";
    double megabytes = Double.parseDouble(usage.group(1)) * Math.pow(1024, "KMGT".indexOf(usage.group(2)) - 1);
    return String.valueOf(Math.round(megabytes));
  }

  @Override
  public String toString() {
    return cause + "\t" + peakMb + "\t" + detail;
  }
}
