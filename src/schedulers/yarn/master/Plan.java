package flow;

import java.io.BufferedReader;
import java.io.IOException;
import java.net.URLDecoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** One step's work as plan.ts wrote it, and which of it may start. Its cost is linear in elements and gates. */
final class Plan {
  static final String FORMAT = "flow-plan-1";

  /** The submissions of one of the pipeline's jobs, which share its limit. */
  static final class Job {
    /** Running elements, and those of earlier steps that have not ended: their masters may start them at any time. */
    int busy;
  }

  /** A submission, and how far its elements have come. */
  static final class Lane {
    String token;
    Job job;
    int index, size, limit, cpus, memoryMb, gpus, delaySeconds;
    /** For each element, the gates that are still shut; the delay counts as one. Null in an earlier step. */
    int[] shut;
    final BitSet ended = new BitSet();
    final BitSet running = new BitSet();
    final Set<Integer> ready = new LinkedHashSet<>();
    final Map<Integer, List<Gate>> feeds = new HashMap<>();
  }

  static final class Element {
    final Lane lane;
    final int number;

    Element(Lane lane, int number) {
      this.lane = lane;
      this.number = number;
    }

    @Override
    public String toString() {
      return lane.token + "\t" + number;
    }
  }

  static final class Gate {
    int unended;
    final List<Element> waiting = new ArrayList<>();
  }

  /** An earlier step's application. */
  static final class Earlier {
    Path folder;
    final List<Lane> lanes = new ArrayList<>();
  }

  /** As the submitter wrote them. */
  String workdir, folder;
  String staging, command;
  /** What each container is given: name, address, size and modification time. */
  final List<String[]> files = new ArrayList<>();
  final List<Lane> lanes = new ArrayList<>();
  final Map<String, Earlier> earlier = new LinkedHashMap<>();
  int total, unended;

  private final Map<String, Lane> byToken = new HashMap<>();
  private final Map<String, Job> jobs = new HashMap<>();
  private final List<Gate> gates = new ArrayList<>();
  private final Deque<Lane> asleep = new ArrayDeque<>();

  Plan(Path file) throws IOException {
    try (BufferedReader reader = Files.newBufferedReader(file)) {
      if (!FORMAT.equals(reader.readLine())) {
        throw new IOException("the site's jar is from another version of flow: build it again");
      }
      for (String line; (line = reader.readLine()) != null; ) read(line.split("\t", -1));
    }
  }

  private void read(String[] row) throws IOException {
    switch (row[0]) {
      case "folders":
        workdir = decode(row[1]);
        folder = decode(row[2]);
        staging = decode(row[3]);
        break;
      case "command":
        command = decode(row[1]);
        break;
      case "file":
        files.add(new String[] {row[1], decode(row[2]), row[3], row[4]});
        break;
      case "earlier":
        Lane old = lane(row);
        old.running.set(1, old.size + 1);
        old.job.busy += old.size;
        if (!earlier.containsKey(row[4])) earlier.put(row[4], new Earlier());
        earlier.get(row[4]).folder = Paths.get(decode(row[5]));
        earlier.get(row[4]).lanes.add(old);
        break;
      case "submission":
        Lane lane = lane(row);
        lane.limit = row[4].isEmpty() ? Integer.MAX_VALUE : Integer.parseInt(row[4]);
        lane.cpus = Integer.parseInt(row[5]);
        lane.memoryMb = Integer.parseInt(row[6]);
        lane.gpus = Integer.parseInt(row[7]);
        lane.delaySeconds = Integer.parseInt(row[8]);
        lane.shut = new int[lane.size + 1];
        Arrays.fill(lane.shut, 1);
        lane.index = lanes.size();
        lanes.add(lane);
        asleep.add(lane);
        total += lane.size;
        unended += lane.size;
        break;
      case "gate":
        Gate gate = new Gate();
        for (int i = 1; i + 1 < row.length; i += 2) {
          Element member = element(row[i], row[i + 1]);
          if (member == null) continue;
          gate.unended++;
          if (!member.lane.feeds.containsKey(member.number)) member.lane.feeds.put(member.number, new ArrayList<>(1));
          member.lane.feeds.get(member.number).add(gate);
        }
        gates.add(gate);
        break;
      case "wait":
        Element element = element(row[1], row[2]);
        for (int i = 3; i < row.length; i++) {
          Gate awaited = gates.get(Integer.parseInt(row[i]));
          if (awaited.unended == 0) continue;
          awaited.waiting.add(element);
          element.lane.shut[element.number]++;
        }
        break;
      default:
        throw new IOException("the plan has a line of the unknown kind " + row[0]);
    }
  }

  private Lane lane(String[] row) {
    Lane lane = new Lane();
    lane.token = row[1];
    if (!jobs.containsKey(row[2])) jobs.put(row[2], new Job());
    lane.job = jobs.get(row[2]);
    lane.size = Integer.parseInt(row[3]);
    byToken.put(lane.token, lane);
    return lane;
  }

  private static String decode(String text) throws IOException {
    return URLDecoder.decode(text, "UTF-8");
  }

  /** Null for one that is not in the plan. */
  Element element(String token, String number) {
    Lane lane = byToken.get(token);
    return lane == null ? null : new Element(lane, Integer.parseInt(number));
  }

  /** Lets the submissions whose delay has passed begin. */
  void wake(long secondsPassed) {
    for (int left = asleep.size(); left > 0; left--) {
      Lane lane = asleep.remove();
      if (lane.delaySeconds > secondsPassed) asleep.add(lane);
      else for (int number = 1; number <= lane.size; number++) pass(lane, number);
    }
  }

  void begin(Element element) {
    if (element.lane.running.get(element.number)) return;
    element.lane.ready.remove(element.number);
    element.lane.running.set(element.number);
    element.lane.job.busy++;
  }

  /** For an element whose container never ran it. */
  void putBack(Element element) {
    vacate(element);
    if (element.lane.shut[element.number] == 0) element.lane.ready.add(element.number);
  }

  /** False if it had ended already. */
  boolean end(Element element) {
    Lane lane = element.lane;
    if (lane.ended.get(element.number)) return false;
    lane.ended.set(element.number);
    lane.ready.remove(element.number);
    vacate(element);
    if (lane.shut != null) unended--;
    List<Gate> fed = lane.feeds.remove(element.number);
    if (fed == null) return true;
    for (Gate gate : fed) {
      if (--gate.unended == 0) for (Element waiting : gate.waiting) pass(waiting.lane, waiting.number);
    }
    return true;
  }

  private void vacate(Element element) {
    if (element.lane.running.get(element.number)) element.lane.job.busy--;
    element.lane.running.clear(element.number);
  }

  private void pass(Lane lane, int number) {
    if (--lane.shut[number] == 0 && !lane.ended.get(number) && !lane.running.get(number)) lane.ready.add(number);
  }
}
