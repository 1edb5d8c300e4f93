package flow;

import flow.Plan.Earlier;
import flow.Plan.Element;
import flow.Plan.Job;
import flow.Plan.Lane;
import java.io.IOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.protocolrecords.RegisterApplicationMasterResponse;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.api.records.NodeId;

/**
 * flow's application master. It gives each element of the plan a container once its gates are open, and writes down
 * what started and ended. Whether a task runs, and what came of it, is for the wrapper in the container to say; so
 * starting an element twice does no harm. Java 8, and nothing but Hadoop's client.
 */
public final class Master {
  private static final String HOST = System.getenv("NM_HOST");
  private static final int MOST_REQUESTS_A_LANE = 500;
  private static final long QUICK_MS = 50, IDLE_MS = 1000, EARLIER_MS = 3000, DOUBT_MS = 2000;

  /** An element in a container. */
  private static final class Run {
    Element element;
    ContainerId id;
    NodeId node;
    boolean cancelled;
    /** When this master started the container, or 0 if an earlier one did. */
    long startedAt;
    /** An earlier attempt of this master wrote that it started, but YARN does not have it running. */
    boolean doubtful;
    volatile Exception failure;
  }

  private final Plan plan;
  private final Cluster cluster;
  private final Path folder;
  private final Table started, ended, times;
  private final Map<ContainerId, Run> runs = new HashMap<>();
  private final Map<String, Table> earlierEndings = new HashMap<>();
  private final Set<Path> cancelsRead = new HashSet<>();
  private final ExecutorService calls = Executors.newFixedThreadPool(8);
  private final Queue<Run> refused = new ConcurrentLinkedQueue<>();
  private long beganAt, earlierAskedAt, pauseMs;
  private int failures;

  private Master(Plan plan, Cluster cluster) {
    this.plan = plan;
    this.cluster = cluster;
    folder = Paths.get(plan.folder);
    started = new Table(folder.resolve("started.tsv"), 4);
    ended = new Table(folder.resolve("ended.tsv"), 5);
    times = new Table(folder.resolve("times.tsv"), 3);
  }

  public static void main(String[] arguments) {
    try {
      Master master = new Master(new Plan(Paths.get("plan.tsv")), new Cluster());
      master.finish(master.work());
      System.exit(0);
    } catch (Throwable error) {
      // YARN starts another master, and keeps the containers for it. The last line is the one that status shows.
      error.printStackTrace();
      System.err.println(error);
      System.exit(1);
    }
  }

  /** Returns what went wrong, or nothing. */
  private String work() throws Exception {
    RegisterApplicationMasterResponse welcome = cluster.manager.registerApplicationMaster(HOST, -1, "");
    if (obstacle() != null) return obstacle();
    recover(welcome.getContainersFromPreviousAttempts());
    for (Lane lane : plan.lanes) {
      String excess = Cluster.excess(lane, welcome.getMaximumResourceCapability());
      if (excess == null) continue;
      Outcome tooBig = Outcome.lost("it asks for " + excess);
      for (int number = 1; number <= lane.size; number++) {
        if (!lane.running.get(number)) end(new Element(lane, number), tooBig);
      }
    }
    beganAt = earlierAskedAt = now();
    try {
      while (beat()) {
        Thread.sleep(pauseMs);
        pauseMs = Math.min(IDLE_MS, Math.max(QUICK_MS, pauseMs * 6 / 5));
      }
    } catch (IOException error) {
      // The run was removed: another master would do no better.
      if (Files.notExists(folder)) return obstacle();
      throw error;
    }
    return failures == 0 ? "" : failures + " of " + plan.total + " did not succeed: see flow status";
  }

  /** Null if the work directory can be used. */
  private String obstacle() {
    for (Path needed : new Path[] {Paths.get(plan.workdir), folder}) {
      if (Files.isDirectory(needed) && Files.isWritable(needed)) continue;
      String how = "cannot be " + (Files.isDirectory(needed) ? "written" : "seen") + " by the account "
          + System.getProperty("user.name") + " on " + HOST + (needed == folder ? " (at " + folder + ")" : "");
      return Outcome.unusable(plan.workdir, how);
    }
    return null;
  }

  /** The staged files go first: whoever sees that the application has ended finds none. */
  private void finish(String trouble) throws Exception {
    try {
      cluster.remove(plan.staging);
    } catch (IOException error) {
      log("could not remove " + plan.staging + ": " + error);
    }
    FinalApplicationStatus status = trouble.isEmpty() ? FinalApplicationStatus.SUCCEEDED : FinalApplicationStatus.FAILED;
    cluster.manager.unregisterApplicationMaster(status, trouble, null);
  }

  /** Goes on from what earlier attempts of this master wrote. */
  private void recover(List<Container> kept) throws IOException {
    for (String[] row : ended.news()) {
      Element element = plan.element(row[0], row[1]);
      if (element != null && plan.end(element) && !(row[2] + row[4]).isEmpty()) failures++;
    }
    Map<String, String[]> latest = new HashMap<>();
    for (String[] row : started.news()) latest.put(row[0] + "\t" + row[1], row);
    for (String[] row : latest.values()) {
      Element element = plan.element(row[0], row[1]);
      if (element == null || element.lane.ended.get(element.number)) continue;
      track(element, ContainerId.fromString(row[2]), NodeId.fromString(row[3])).doubtful = true;
    }
    adopt(kept);
  }

  private void adopt(List<Container> kept) {
    for (Container container : kept) {
      if (runs.containsKey(container.getId())) runs.get(container.getId()).doubtful = false;
      else cluster.manager.releaseAssignedContainer(container.getId());
    }
  }

  /** One heartbeat. False when every element has ended. */
  private boolean beat() throws Exception {
    plan.wake((now() - beganAt) / 1000);
    followEarlier();
    readCancels();
    request();
    AllocateResponse answer = cluster.manager.allocate(1 - (float) plan.unended / Math.max(1, plan.total));
    adopt(answer.getContainersFromPreviousAttempts());
    for (ContainerStatus status : answer.getCompletedContainersStatuses()) {
      Run run = runs.get(status.getContainerId());
      if (run != null) complete(run, Outcome.of(status, run.node.getHost(), plan.workdir));
    }
    for (Run run; (run = refused.poll()) != null; ) {
      cluster.manager.releaseAssignedContainer(run.id);
      complete(run, Outcome.lost("the NodeManager " + run.node + " did not start " + run.id + ": " + run.failure));
    }
    if (now() - beganAt > DOUBT_MS) {
      for (Run run : new ArrayList<>(runs.values())) if (run.doubtful) complete(run, Outcome.lost(""));
    }
    start(answer.getAllocatedContainers());
    times.flush();
    ended.flush();
    return plan.unended > 0;
  }

  private void request() {
    Map<Job, Integer> asked = new HashMap<>();
    for (Lane lane : plan.lanes) {
      int room = lane.limit - lane.job.busy - asked.getOrDefault(lane.job, 0);
      int count = Math.max(0, Math.min(room, Math.min(lane.ready.size(), MOST_REQUESTS_A_LANE)));
      if (count > 0) asked.put(lane.job, asked.getOrDefault(lane.job, 0) + count);
      if (cluster.ask(lane, count)) pauseMs = 0;
    }
  }

  private void start(List<Container> granted) throws IOException {
    List<Runnable> launches = new ArrayList<>();
    for (Container container : granted) {
      Lane lane = plan.lanes.get((int) container.getAllocationRequestId() - 1);
      if (!cluster.take(lane) || lane.ready.isEmpty()) {
        cluster.manager.releaseAssignedContainer(container.getId());
        continue;
      }
      Run run = track(new Element(lane, lane.ready.iterator().next()), container.getId(), container.getNodeId());
      run.startedAt = now();
      started.add(run.element + "\t" + run.id + "\t" + run.node);
      log("starting " + run.element + " in " + run.id + " on " + run.node);
      launches.add(() -> {
        try {
          cluster.start(container, run.element, plan);
        } catch (Exception error) {
          run.failure = error;
          refused.add(run);
        }
      });
      pauseMs = 0;
    }
    // Written first, so that the next master knows every container that may be running.
    started.flush();
    for (Runnable launch : launches) calls.execute(launch);
  }

  private Run track(Element element, ContainerId id, NodeId node) {
    Run run = new Run();
    run.element = element;
    run.id = id;
    run.node = node;
    runs.put(id, run);
    plan.begin(element);
    return run;
  }

  private void complete(Run run, Outcome outcome) {
    if (runs.remove(run.id) == null) return;
    if (run.startedAt != 0) times.add(run.element + "\t" + (now() - run.startedAt) / 1000);
    if (run.cancelled) end(run.element, Outcome.CANCELLED);
    else if (run.doubtful && outcome.cause.equals("lost")) plan.putBack(run.element);
    else end(run.element, outcome);
    pauseMs = 0;
  }

  private void end(Element element, Outcome outcome) {
    if (!plan.end(element)) return;
    if (!(outcome.cause + outcome.detail).isEmpty()) failures++;
    ended.add(element + "\t" + outcome);
    log("ended " + element + "\t" + outcome);
  }

  /** An earlier step's element has ended when its master says so, or when its application has. */
  private void followEarlier() throws Exception {
    boolean due = now() - earlierAskedAt > EARLIER_MS;
    if (due) earlierAskedAt = now();
    for (String application : new ArrayList<>(plan.earlier.keySet())) {
      Earlier step = plan.earlier.get(application);
      if (!earlierEndings.containsKey(application)) {
        earlierEndings.put(application, new Table(step.folder.resolve("ended.tsv"), 5));
      }
      for (String[] row : earlierEndings.get(application).news()) {
        Element element = plan.element(row[0], row[1]);
        if (element != null) plan.end(element);
      }
      boolean live = false;
      for (Lane lane : step.lanes) live |= !lane.running.isEmpty();
      if (live && !(due && cluster.hasEnded(application))) continue;
      for (Lane lane : step.lanes) {
        for (int number = 1; number <= lane.size; number++) plan.end(new Element(lane, number));
      }
      plan.earlier.remove(application);
    }
  }

  /** `flow cancel` leaves a file of tokens and elements. */
  private void readCancels() throws IOException {
    try (DirectoryStream<Path> requests = Files.newDirectoryStream(folder, "cancel-*.tsv")) {
      for (Path request : requests) {
        if (!cancelsRead.add(request)) continue;
        Map<String, Run> running = new HashMap<>();
        for (Run run : runs.values()) running.put(run.element.toString(), run);
        for (String[] row : new Table(request, 2).news()) {
          Element element = plan.element(row[0], row[1]);
          if (element == null) continue;
          if (running.containsKey(element.toString())) stop(running.get(element.toString()));
          else end(element, Outcome.CANCELLED);
        }
        pauseMs = 0;
      }
    }
  }

  /** Through its node, since the ResourceManager would call a released container gone while it still runs. */
  private void stop(Run run) {
    run.cancelled = true;
    calls.execute(() -> {
      try {
        cluster.nodes.stopContainer(run.id, run.node);
      } catch (Exception error) {
        refused.add(run);
      }
    });
  }

  private static long now() {
    return System.nanoTime() / 1_000_000;
  }

  private static void log(String message) {
    System.out.println(message.replace('\t', ' ').trim());
  }
}
