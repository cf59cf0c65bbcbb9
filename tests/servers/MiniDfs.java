import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Runs HDFS on loopback in the current folder. Arguments: the RPC port and the HTTP port. */
public class MiniDfs {
  public static void main(String[] ports) throws Exception {
    HdfsConfiguration conf = new HdfsConfiguration();
    conf.set("dfs.namenode.fs-limits.min-block-size", "0");
    conf.set("dfs.blocksize", "1m");
    conf.set("dfs.replication", "1");
    MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(conf, new File("data").getAbsoluteFile())
            .nameNodePort(Integer.parseInt(ports[0]))
            .nameNodeHttpPort(Integer.parseInt(ports[1]))
            .build();
    cluster.waitActive();
    holdFilesOpen(cluster.getFileSystem());
    Files.createFile(Path.of("ready"));
    Thread.sleep(Long.MAX_VALUE);
  }

  /** Leaves logs in /open unclosed. The name node hears of the first flush in each block only. */
  static void holdFilesOpen(FileSystem fs) throws Exception {
    write(write(fs.create(path("flushed")), 0, 1), 1, 100);
    write(fs.create(path("second-block")), 0, 15000);
    write(write(fs.create(path("appended")), 0, 10), 10, 20).close();
    write(write(fs.append(path("appended")), 20, 30), 30, 40);

    FSDataOutputStream torn = fs.create(path("flushed-in-a-record"));
    torn.write(line(0), 0, 40);
    torn.hflush();
    torn.write(line(0), 40, 60);
    write(torn, 1, 10);

    FSDataOutputStream unflushed = fs.create(path("unflushed"));
    for (int number = 0; number < 15000; number++) {
      unflushed.write(line(number));
    }
    while (fs.open(path("unflushed")).readAllBytes().length < 1_100_000) {
      Thread.sleep(50);
    }
  }

  static FSDataOutputStream write(FSDataOutputStream out, int from, int to) throws Exception {
    for (int number = from; number < to; number++) {
      out.write(line(number));
    }
    out.hflush();
    return out;
  }

  static byte[] line(int number) {
    return String.format("%099d\n", number).getBytes();
  }

  static org.apache.hadoop.fs.Path path(String name) {
    return new org.apache.hadoop.fs.Path("/open/" + name);
  }
}
