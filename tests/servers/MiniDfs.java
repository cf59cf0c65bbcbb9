import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Runs HDFS on loopback in the current folder. Arguments: the RPC port and the HTTP port. */
public class MiniDfs {
  public static void main(String[] ports) throws Exception {
    HdfsConfiguration conf = new HdfsConfiguration();
    conf.set("dfs.namenode.fs-limits.min-block-size", "0");
    conf.set("dfs.blocksize", "1m");
    conf.set("dfs.replication", "1");
    new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile())
        .nameNodePort(Integer.parseInt(ports[0]))
        .nameNodeHttpPort(Integer.parseInt(ports[1]))
        .build()
        .waitActive();
    Files.createFile(Path.of("ready"));
    Thread.sleep(Long.MAX_VALUE);
  }
}
