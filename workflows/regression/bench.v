// Drives the unit with random operands. Like most test benches, it reports errors in its log and exits 0.
module bench;
  parameter WIDTH = 8;

  reg  [1:0]       op;
  reg  [WIDTH-1:0] a, b, expected;
  wire [WIDTH-1:0] y;
  reg  [8*256-1:0] test, waves;
  integer seed, errors = 0;

  alu #(WIDTH) unit (op, a, b, y);

  initial begin
    if (!$value$plusargs("test=%s", test)) $fatal(1, "+test= is missing");
    if (!$value$plusargs("seed=%d", seed)) $fatal(1, "+seed= is missing");
    if ($value$plusargs("waves=%s", waves)) begin
      $dumpfile(waves);
      $dumpvars(0, unit);
    end
    $display("test %0s, seed %0d", test, $unsigned(seed));

    repeat (200) begin
      a = $random(seed);
      b = $random(seed);
      case (test)
        "add":   begin op = 0; expected = a + b; end
        "xor":   begin op = 1; expected = a ^ b; end
        "shift": begin op = 2; b = b % WIDTH; expected = a << b; end
        default: $fatal(1, "no test named %0s", test);
      endcase
      #1 if (y !== expected) begin
        if (errors == 0) $display("ERROR at %0t: a=%h b=%h gave %h, not %h", $time, a, b, y, expected);
        errors = errors + 1;
      end
    end
    $display("TEST FINISHED with %0d errors", errors);
  end
endmodule
