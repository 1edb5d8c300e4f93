package flow;

import flow.Plan.Element;
import flow.Plan.Lane;
import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.yarn.api.ApplicationClientProtocol;
import org.apache.hadoop.yarn.api.protocolrecords.GetApplicationReportRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerLaunchContext;
import org.apache.hadoop.yarn.api.records.LocalResource;
import org.apache.hadoop.yarn.api.records.LocalResourceType;
import org.apache.hadoop.yarn.api.records.LocalResourceVisibility;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.URL;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.exceptions.ResourceNotFoundException;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** The master's calls to Hadoop. */
final class Cluster {
  private static final String GPU = "yarn.io/gpu";

  final AMRMClient<ContainerRequest> manager = AMRMClient.createAMRMClient();
  final NMClient nodes = NMClient.createNMClient();

  private final YarnConfiguration conf = new YarnConfiguration();
  private final Map<Lane, Deque<ContainerRequest>> asked = new HashMap<>();
  private ApplicationClientProtocol reports;

  Cluster() {
    // A node that does not answer should cost seconds, not the default three minutes.
    conf.setLong(YarnConfiguration.CLIENT_NM_CONNECT_MAX_WAIT_MS, 30_000);
    // With none kept, Hadoop's client connects anew for each container, and a thread spins while the connection lasts.
    conf.setInt(YarnConfiguration.NM_CLIENT_MAX_NM_PROXIES, 50);
    manager.init(conf);
    manager.start();
    nodes.init(conf);
    nodes.start();
  }

  /** Null if a container of this size can be had. Asking for one that cannot would make every heartbeat fail. */
  static String excess(Lane lane, Resource most) {
    if (lane.memoryMb > most.getMemorySize()) return lane.memoryMb + " MB, and its queue allows " + most.getMemorySize();
    if (lane.cpus > most.getVirtualCores()) return lane.cpus + " cpus, and its queue allows " + most.getVirtualCores();
    long gpus;
    try {
      gpus = lane.gpus == 0 ? 0 : most.getResourceValue(GPU);
    } catch (ResourceNotFoundException none) {
      gpus = 0;
    }
    return lane.gpus > gpus ? lane.gpus + " GPUs, and its queue allows " + gpus : null;
  }

  /** Makes the open requests of a lane this many. True if that is more than before. */
  boolean ask(Lane lane, int count) {
    if (count == 0 && !asked.containsKey(lane)) return false;
    if (!asked.containsKey(lane)) asked.put(lane, new ArrayDeque<>());
    Deque<ContainerRequest> open = asked.get(lane);
    boolean more = open.size() < count;
    while (open.size() > count) manager.removeContainerRequest(open.remove());
    while (open.size() < count) {
      Resource size = Resource.newInstance(lane.memoryMb, lane.cpus);
      if (lane.gpus > 0) size.setResourceValue(GPU, lane.gpus);
      // Grants are matched by this id, since their sizes come back rounded.
      open.add(new ContainerRequest(size, null, null, Priority.newInstance(1), lane.index + 1L));
      manager.addContainerRequest(open.getLast());
    }
    return more;
  }

  /** Counts a grant against the lane's requests. False for a surplus one, which comes when they cross in the post. */
  boolean take(Lane lane) {
    Deque<ContainerRequest> open = asked.get(lane);
    if (open == null || open.isEmpty()) return false;
    manager.removeContainerRequest(open.remove());
    return true;
  }

  void start(Container container, Element element, Plan plan) throws IOException, YarnException, URISyntaxException {
    Map<String, LocalResource> files = new HashMap<>();
    for (String[] file : plan.files) {
      files.put(file[0], LocalResource.newInstance(URL.fromURI(new URI(file[1])), LocalResourceType.FILE,
          LocalResourceVisibility.APPLICATION, Long.parseLong(file[2]), Long.parseLong(file[3])));
    }
    Map<String, String> env = Collections.singletonMap("FLOW_ELEMENT", element.lane.index + "." + element.number);
    nodes.startContainer(container,
        ContainerLaunchContext.newInstance(files, env, Collections.singletonList(plan.command), null, null, null));
  }

  boolean hasEnded(String application) throws IOException, YarnException {
    if (reports == null) reports = ClientRMProxy.createRMProxy(conf, ApplicationClientProtocol.class);
    try {
      GetApplicationReportRequest request = GetApplicationReportRequest.newInstance(ApplicationId.fromString(application));
      switch (reports.getApplicationReport(request).getApplicationReport().getYarnApplicationState()) {
        case FINISHED:
        case FAILED:
        case KILLED:
          return true;
        default:
          return false;
      }
    } catch (ApplicationNotFoundException forgotten) {
      return true;
    }
  }

  void remove(String address) throws IOException {
    Path folder = new Path(URI.create(address));
    folder.getFileSystem(conf).delete(folder, true);
  }
}
