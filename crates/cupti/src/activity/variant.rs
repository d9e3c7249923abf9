//! Which type of record each kind has.

use super::Kind;

/// Gives the rows to the macro `$then`. A row is `TYPE = KIND | KIND;`.
macro_rules! record_types {
    ($then:ident) => {
        $then! {
            Kernel = Kernel | SerializedKernel;
            NestedKernel = NestedKernel;
            Preemption = Preemption;
            Function = Function;
            Memcpy = Memcpy;
            PeerMemcpy = PeerMemcpy;
            Memset = Memset;
            Decompression = Decompression;
            Call = DriverCall | RuntimeCall | InternalLaunch;
            ExternalCorrelation = ExternalCorrelation;
            Marker = Marker;
            MarkerData = MarkerData;
            Name = Name;
            Memory = Memory;
            Allocation = Allocation;
            MemoryPool = MemoryPool;
            UnifiedMemory = UnifiedMemory;
            Synchronization = Synchronization;
            CudaEvent = CudaEvent;
            HostFunction = HostFunction;
            Graph = Graph;
            DeviceGraph = DeviceGraph;
            GraphHostNode = GraphHostNode;
            Device = Device;
            Context = Context;
            GreenContext = GreenContext;
            ContextSwitch = ContextSwitch;
            Stream = Stream;
            Environment = Environment;
            NvLink = NvLink;
            Pcie = Pcie;
            KeyRotation = KeyRotation;
            Overhead = Overhead;
            Jit = Jit;
            OpenAcc = OpenAccData | OpenAccLaunch | OpenAccOther;
            OpenMp = OpenMp;
        }
    };
}
pub(super) use record_types;

macro_rules! variant {
    ($($variant:ident = $($kind:ident)|+;)+) => {
        /// Which variant a `Record` is. They are in the same order, so making one takes no branch.
        #[derive(Clone, Copy, Default)]
        pub(super) enum Variant {
            $($variant,)+
            Selected,
            #[default]
            Unrecognized,
        }

        impl Variant {
            pub(super) fn of(kind: Kind) -> Option<Self> {
                match kind {
                    $($(Kind::$kind)|+ => Some(Self::$variant),)+
                    Kind::Unrecognized(_) => None,
                }
            }
        }
    };
}

record_types!(variant);
