// A small arithmetic unit.
module alu #(parameter WIDTH = 8) (
  input      [1:0]       op,
  input      [WIDTH-1:0] a, b,
  output reg [WIDTH-1:0] y
);
  always @* begin
    case (op)
      0:       y = a + b;
      1:       y = a ^ b;
      default: y = a << b[2:0]; // The planted bug: three bits are enough only up to WIDTH = 8.
    endcase
  end
endmodule
