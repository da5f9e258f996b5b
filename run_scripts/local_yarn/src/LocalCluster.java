import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.logging.LogManager;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** A name node, a data node, a resource manager and a node manager, in one process and on loopback. */
public final class LocalCluster {
  private static final String HOST = "127.0.0.1";
  private static final List<Socket> RESERVED = new ArrayList<>();

  public static void main(String[] arguments) {
    LogManager.getLogManager().reset(); // The web framework's chatter. Hadoop itself logs through log4j.
    try {
      start(Path.of(arguments[0]));
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1); // Hadoop's threads would keep half a cluster alive.
    }
  }

  private static void start(Path folder) throws Exception {
    MiniDFSCluster hdfs = startHdfs(folder);
    Map<String, String> yarn = yarnSettings(folder);
    write(folder, "yarn-site.xml", yarn);
    // TonY's own JVMs do little but start, which these options make cheaper.
    write(folder, "tony-site.xml", Map.of("tony.task.default.jvm.opts", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"));
    // MiniYARNCluster would listen on the machine's own address, so YARN's services are started directly.
    ResourceManager manager = new ResourceManager();
    manager.init(with(new YarnConfiguration(), yarn));
    manager.start();
    NodeManager node = new NodeManager();
    node.init(with(new YarnConfiguration(), yarn));
    node.start();

    Path environment = Files.move(folder.resolve("env.pending"), folder.resolve("env.sh"));
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      environment.toFile().delete();
      node.stop(); // Ends the containers.
    }));
    System.out.printf("HDFS is at %s, and YARN at http://%s. In another shell:%n  source %s%n",
        hdfs.getURI(), yarn.get("yarn.resourcemanager.webapp.address"), environment);
  }

  private static MiniDFSCluster startHdfs(Path folder) throws IOException {
    Configuration settings = with(new HdfsConfiguration(), Map.of(
        "hadoop.tmp.dir", folder.resolve("data/tmp").toString(),
        "dfs.replication", "1"));
    MiniDFSCluster hdfs = new MiniDFSCluster.Builder(settings, folder.resolve("data/hdfs").toFile()).build();
    hdfs.waitActive();
    write(folder, "core-site.xml", Map.of("fs.defaultFS", "hdfs://" + HOST + ":" + hdfs.getNameNodePort()));
    write(folder, "hdfs-site.xml", Map.of(
        "dfs.namenode.http-address", HOST + ":" + hdfs.getNameNode().getHttpAddress().getPort(),
        "dfs.replication", "1"));
    return hdfs;
  }

  private static Map<String, String> yarnSettings(Path folder) throws IOException {
    Map<String, String> settings = new TreeMap<>();
    for (String service : List.of("", "scheduler.", "resource-tracker.", "admin.", "webapp.")) {
      settings.put("yarn.resourcemanager." + service + "address", freeAddress());
    }
    for (String service : List.of("", "localizer.", "webapp.")) {
      settings.put("yarn.nodemanager." + service + "address", freeAddress());
    }
    Map.of(
        "local-dirs", folder.resolve("data/node").toString(),
        "log-dirs", folder.resolve("logs").toString(),
        "user-home-dir", folder.resolve("data").toString(),
        "env-whitelist", "JAVA_HOME,HADOOP_CONF_DIR,PATH,LANG,LD_PRELOAD,HOROVOD_GLOO_IFACE",
        // A rehearsal asks for a real job's resources, so the node claims plenty and enforces nothing.
        "resource.memory-mb", "1048576",
        "resource.cpu-vcores", "1024",
        "process-kill-wait.ms", "1000",
        "container-monitor.enabled", "false",
        "disk-health-checker.enable", "false"
    ).forEach((key, value) -> settings.put("yarn.nodemanager." + key, value));
    settings.putAll(Map.of(
        // Each job unpacks 2 GB. Remove that soon after the job, and do not list it in each container's logs.
        "yarn.nodemanager.localizer.cache.target-size-mb", "1",
        "yarn.nodemanager.localizer.cache.cleanup.interval-ms", "10000",
        "yarn.nodemanager.log-container-debug-info.enabled", "false"));
    settings.putAll(Map.of(
        "yarn.application.classpath", folder.resolve("bin/lib") + "/*",
        "yarn.scheduler.maximum-allocation-mb", "1048576",
        "yarn.scheduler.maximum-allocation-vcores", "1024",
        "yarn.scheduler.capacity.root.queues", "default",
        "yarn.scheduler.capacity.root.default.capacity", "100",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "250",
        "yarn.resourcemanager.connect.max-wait.ms", "30000",
        "yarn.resourcemanager.connect.retry-interval.ms", "10000"));
    return settings;
  }

  /** Linux gives a bound port to nobody who asks for any free one, but lets a service that names it listen there. */
  private static String freeAddress() throws IOException {
    Socket socket = new Socket();
    socket.setReuseAddress(true);
    socket.bind(new InetSocketAddress(HOST, 0));
    RESERVED.add(socket);
    return HOST + ":" + socket.getLocalPort();
  }

  private static Configuration with(Configuration configuration, Map<String, String> settings) {
    settings.forEach(configuration::set);
    return configuration;
  }

  private static void write(Path folder, String name, Map<String, String> settings) throws IOException {
    try (var file = Files.newOutputStream(folder.resolve("conf").resolve(name))) {
      with(new Configuration(false), settings).writeXml(file);
    }
  }
}
