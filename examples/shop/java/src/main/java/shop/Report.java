package shop;

import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.weft.config.v1.ConfigServiceGrpc;
import io.weft.config.v1.GetConfigRequest;
import io.weft.discovery.v1.DiscoveryServiceGrpc;
import io.weft.discovery.v1.ResolveRequest;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.Map;
import shop.v1.BackOfficeServiceGrpc;
import shop.v1.GetTotalsRequest;
import shop.v1.GetTotalsResponse;

/** Finds the order service in the registry, and prints its totals in the configured currency. */
public final class Report {
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  private Report() {}

  public static void main(String[] args) {
    ManagedChannel mesh = connect(System.getenv().getOrDefault("WEFT_MESH", "127.0.0.1:7400"));
    try {
      String currency = readConfig(mesh, "report").get("currency");
      GetTotalsResponse totals = readTotals(resolve(mesh, "orders"));
      System.out.printf(
          "%d paid, %d cancelled, %d unpaid: the shop has taken %s %s%n",
          totals.getPaid(),
          totals.getCancelled(),
          totals.getUnpaid(),
          BigDecimal.valueOf(totals.getPaidCents(), 2),
          currency);
    } finally {
      mesh.shutdown();
    }
  }

  private static Map<String, String> readConfig(Channel mesh, String application) {
    return ConfigServiceGrpc.newBlockingStub(mesh)
        .withDeadlineAfter(TIMEOUT)
        .getConfig(GetConfigRequest.newBuilder().setApplication(application).build())
        .getPropertiesMap();
  }

  private static String resolve(Channel mesh, String service) {
    return DiscoveryServiceGrpc.newBlockingStub(mesh)
        .withDeadlineAfter(TIMEOUT)
        .resolve(ResolveRequest.newBuilder().setService(service).build())
        .getInstancesList()
        .stream()
        .findAny()
        .orElseThrow(() -> new IllegalStateException("no instance of " + service + " is serving"))
        .getAddress();
  }

  private static GetTotalsResponse readTotals(String address) {
    ManagedChannel orders = connect(address);
    try {
      return BackOfficeServiceGrpc.newBlockingStub(orders)
          .withDeadlineAfter(TIMEOUT)
          .getTotals(GetTotalsRequest.getDefaultInstance());
    } finally {
      orders.shutdown();
    }
  }

  private static ManagedChannel connect(String address) {
    return Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
  }
}
