import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.thrift.ThriftServer;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;

/**
 * ZooKeeper, HBase and its Thrift gateway in one JVM. The gateway cannot pre-split a table, so each
 * line of input, "name family,family hexKey hexKey", creates one and then a file "name.created".
 */
public class StandaloneHBase {
  public static void main(String[] ports) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    MiniZooKeeperCluster zookeeper = new MiniZooKeeperCluster(conf);
    zookeeper.addClientPort(conf.getInt("hbase.zookeeper.property.clientPort", 0));
    zookeeper.startup(new File("zookeeper"));
    new LocalHBaseCluster(conf, 1).startup();

    String[] options = {"-b", "127.0.0.1", "-p", ports[0], "start"};
    ThriftServer gateway = new ThriftServer(conf);
    new Thread(() -> {
      try {
        gateway.run(options);
      } catch (Exception failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
      }
    }).start();

    Admin admin = ConnectionFactory.createConnection(conf).getAdmin();
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split(" ");
      TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(TableName.valueOf(words[0]));
      for (String family : words[1].split(",")) {
        table.setColumnFamily(ColumnFamilyDescriptorBuilder.of(family));
      }
      byte[][] cuts = new byte[words.length - 2][];
      for (int i = 0; i < cuts.length; i++) {
        cuts[i] = Bytes.fromHex(words[i + 2]);
      }
      admin.createTable(table.build(), cuts);
      new File(words[0] + ".created").createNewFile();
    }
    Runtime.getRuntime().halt(0);
  }
}
