package weft.interop;

import java.util.List;
import java.util.Map;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.cloud.client.discovery.DiscoveryClient;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.RestController;

/** Shows over HTTP what Spring's Eureka client knows. */
@SpringBootApplication
@RestController
public class Member {
    private final DiscoveryClient discovery;

    Member(DiscoveryClient discovery) {
        this.discovery = discovery;
    }

    public static void main(String[] arguments) {
        SpringApplication.run(Member.class, arguments);
    }

    @GetMapping("/name")
    String name() {
        return "spring";
    }

    /** The instances that the client would call. */
    @GetMapping("/peers/{service}")
    List<Peer> peers(@PathVariable String service) {
        return discovery.getInstances(service).stream()
                .map(peer -> new Peer(peer.getHost() + ":" + peer.getPort(), peer.getMetadata()))
                .toList();
    }

    record Peer(String address, Map<String, String> metadata) {}
}
